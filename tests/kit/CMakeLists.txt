foreach(suite Steps Modes Order Watched)
  add_test(NAME GpuKit.${suite} COMMAND ${HKC_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/kit_test.py ${suite})
  set_tests_properties(GpuKit.${suite} PROPERTIES TIMEOUT 600 ENVIRONMENT TEST_BUILD=${PROJECT_BINARY_DIR})
endforeach()
