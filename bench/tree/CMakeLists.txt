add_executable(worker_pool EXCLUDE_FROM_ALL worker_pool.cpp)
set_target_properties(worker_pool PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
hkc_bench(tree_bench SOURCES tree_bench.cpp USES hkc_control hkc_image NEEDS worker_pool product)
