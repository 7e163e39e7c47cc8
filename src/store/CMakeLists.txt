hkc_library(hkc_store DIRS . cleaning levels recovery USES hkc_history_format hkc_image hkc_base dep::isal)

add_executable(hkc-flush flusher/main.cpp)
target_link_libraries(hkc-flush PRIVATE hkc_store)
target_link_options(hkc-flush PRIVATE -static-libstdc++ -static-libgcc)
set_target_properties(hkc-flush PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/hkc)
