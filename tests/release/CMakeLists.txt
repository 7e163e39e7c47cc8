# Not part of `make test`, since it needs git history and a second build. See long.mk.
include(${PROJECT_SOURCE_DIR}/cmake/open_mpi.cmake)
if(NOT TARGET dep::mpi)
  return()
endif()

add_executable(release_test EXCLUDE_FROM_ALL release_test.cpp)
target_compile_options(release_test PRIVATE -O0)
target_link_libraries(release_test PRIVATE hkc_mpi_jobs hkc_store)
set_target_properties(release_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(release_test product control_subject jobs_steps mpi_subject monte_carlo_program)
