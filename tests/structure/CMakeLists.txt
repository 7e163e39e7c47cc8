add_test(NAME Structure.TheTreeKeepsTheRules COMMAND ${HKC_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/check.py)
add_test(NAME Structure.EachRuleCanFail COMMAND ${HKC_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/check_test.py)
