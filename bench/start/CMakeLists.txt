add_executable(starter EXCLUDE_FROM_ALL starter.c)
set_target_properties(starter PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench/helpers)

hkc_bench(start_bench NEEDS starter hkc_preload)
