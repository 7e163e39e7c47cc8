add_executable(look_up programs/look_up.c)
target_link_libraries(look_up PRIVATE ${CMAKE_DL_LIBS})
add_library(asks_next SHARED programs/asks_next.c)
target_link_libraries(asks_next PRIVATE ${CMAKE_DL_LIBS})
add_library(newer_driver SHARED programs/newer_driver.c)
set_target_properties(newer_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/newer_driver)
target_link_options(newer_driver PRIVATE -Wl,-Bsymbolic)
add_library(imports_unknown SHARED programs/imports_unknown.c)
target_link_libraries(imports_unknown PRIVATE newer_driver)
add_executable(calls_unknown programs/calls_unknown.c)
target_link_libraries(calls_unknown PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(look_up asks_next imports_unknown calls_unknown PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)

hkc_cuda_program(static_runtime SOURCES programs/static_runtime.cu STATIC_RUNTIME)
hkc_cuda_program(uses_cublas SOURCES programs/uses_cublas.cu STATIC_RUNTIME FLAGS -arch=sm_80 -lcublas)

hkc_test(driver_test USES hkc_driver
  NEEDS hkc_preload look_up asks_next newer_driver imports_unknown calls_unknown static_runtime_program uses_cublas_program)
target_compile_definitions(driver_test PRIVATE HKC_CUDA_INCLUDE="${HKC_CUDA_INCLUDE}")
