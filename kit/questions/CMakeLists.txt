file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(kit_questions ${sources})
target_link_libraries(kit_questions PRIVATE hkc_driver Threads::Threads)
target_compile_options(kit_questions PRIVATE -O0)
# The driver has to find this program's mmap and munmap; see managed.cpp and remnants.cpp.
target_link_options(kit_questions PRIVATE -static-libstdc++ -static-libgcc
                    -Wl,--export-dynamic-symbol=mmap,--export-dynamic-symbol=mmap64,--export-dynamic-symbol=munmap)
set_target_properties(kit_questions PROPERTIES OUTPUT_NAME questions RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
