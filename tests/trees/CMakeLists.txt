file(GLOB shapes CONFIGURE_DEPENDS programs/*.cpp)
add_executable(tree_shapes ${shapes})
target_link_libraries(tree_shapes PRIVATE Threads::Threads rt)
target_compile_options(tree_shapes PRIVATE -O0)
add_executable(tree_environment programs/environment.c)
add_executable(tree_like_go programs/like_go.c)
target_compile_options(tree_like_go PRIVATE -O0)
set_target_properties(tree_environment tree_like_go PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
add_executable(tree_static programs/static.c)
target_link_options(tree_static PRIVATE -static -nostdlib)
set_target_properties(tree_shapes tree_static PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)

hkc_test(trees_test USES hkc_control hkc_host dep::json
  NEEDS product tree_environment tree_like_go tree_shapes tree_static process_machine jobs_steps monte_carlo_program)
