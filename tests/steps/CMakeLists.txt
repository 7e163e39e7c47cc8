include(${PROJECT_SOURCE_DIR}/cmake/open_mpi.cmake)
if(NOT TARGET dep::mpi)
  return()
endif()

add_executable(steps_counter programs/counter.c)
target_link_libraries(steps_counter PRIVATE dep::mpi)
set_target_properties(steps_counter PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)

hkc_test(steps_test USES hkc_mpi_jobs hkc_job_tools NEEDS product steps_counter)
