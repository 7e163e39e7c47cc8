add_executable(control_subject programs/subject.cpp)
target_link_libraries(control_subject PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
add_executable(control_forks programs/forks.c)
add_executable(control_static programs/static.c)
target_link_options(control_static PRIVATE -static -nostdlib)
set_target_properties(control_subject control_forks control_static PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
add_library(prepared_cupti MODULE programs/prepared_cupti.c)
target_include_directories(prepared_cupti SYSTEM PRIVATE $<TARGET_PROPERTY:hkc_audit,INCLUDE_DIRECTORIES>)
set_target_properties(prepared_cupti PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)

hkc_test(control_test USES hkc_audit hkc_control hkc_driver hkc_image dep::json
  NEEDS product control_subject control_forks control_static monte_carlo_program prepared_cupti hkc_mutant)
set_source_files_properties(install_test.cpp PROPERTIES COMPILE_DEFINITIONS HKC_CMAKE="${CMAKE_COMMAND}")
