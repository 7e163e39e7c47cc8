add_executable(memory_holder EXCLUDE_FROM_ALL holder.cpp)
set_target_properties(memory_holder PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
hkc_bench(host_memory SOURCES host_memory.cpp USES hkc_store NEEDS memory_holder hkc_preload hkc-restart)
