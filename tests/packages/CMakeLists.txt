foreach(suite Module Wheel LeftOut)
  add_test(NAME Packages.${suite} COMMAND ${HKC_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/packages_test.py ${suite})
  set_tests_properties(Packages.${suite} PROPERTIES TIMEOUT 600
                       ENVIRONMENT "TEST_BUILD=${PROJECT_BINARY_DIR};PYTHONDONTWRITEBYTECODE=1")
endforeach()
