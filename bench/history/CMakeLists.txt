add_executable(file_workloads EXCLUDE_FROM_ALL workloads.cpp)
set_target_properties(file_workloads PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
hkc_bench(history_bench SOURCES history_bench.cpp NEEDS file_workloads product)
