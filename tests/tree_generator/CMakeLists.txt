file(GLOB sources CONFIGURE_DEPENDS programs/*.cpp)
add_executable(random_tree ${sources})
target_link_libraries(random_tree PRIVATE Threads::Threads rt)
target_link_options(random_tree PRIVATE -static-libstdc++ -static-libgcc)
set_target_properties(random_tree PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)

hkc_test(random_trees_test NEEDS product random_tree)
