add_executable(signal_cases programs/cases.cpp)
target_link_libraries(signal_cases PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(signal_cases PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)

hkc_test(signals_test NEEDS product signal_cases)
