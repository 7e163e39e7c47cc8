include(${PROJECT_SOURCE_DIR}/cmake/open_mpi.cmake)
if(NOT TARGET dep::mpi)
  return()
endif()

add_executable(mpi_subject programs/subject.cpp programs/tour.cpp programs/random_traffic.cpp programs/open_files.cpp)
target_compile_options(mpi_subject PRIVATE -O0)
add_executable(mpi_windows programs/windows.cpp)
target_compile_options(mpi_windows PRIVATE -O0)
target_link_options(mpi_windows PRIVATE -rdynamic)
add_executable(mpi_children programs/children.cpp)
target_compile_options(mpi_children PRIVATE -O0)
add_executable(mpi_unsupported programs/unsupported.c)
target_link_options(mpi_unsupported PRIVATE -Wl,-z,now -Wl,--unresolved-symbols=ignore-all -rdynamic)
foreach(program mpi_subject mpi_windows mpi_children mpi_unsupported)
  target_link_libraries(${program} PRIVATE dep::mpi Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
endforeach()

# Starting jobs, for the benchmark too.
hkc_library(hkc_mpi_jobs DIRS support USES hkc_test_support)
get_filename_component(mpi_programs ${HKC_MPICC} DIRECTORY)
target_compile_definitions(hkc_mpi_jobs PRIVATE HKC_MPI_PROGRAMS="${mpi_programs}")
target_compile_options(hkc_mpi_jobs PRIVATE -O0)

hkc_test(mpi_test USES hkc_mpi_jobs hkc_control hkc_store hkc_ranks
         NEEDS product mpi_subject mpi_windows mpi_children mpi_unsupported heat_mpi_program)
