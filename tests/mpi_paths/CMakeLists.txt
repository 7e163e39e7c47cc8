# The paths that MPI's messages and collectives take, and their changes at checkpoints and restarts.
include(${PROJECT_SOURCE_DIR}/cmake/open_mpi.cmake)
if(NOT TARGET dep::mpi)
  return()
endif()

add_executable(mpi_paths programs/paths.cpp programs/collectives.cpp programs/device.cpp)
target_link_libraries(mpi_paths PRIVATE dep::mpi dep::cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(mpi_paths PRIVATE -O1)
set_target_properties(mpi_paths PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)

hkc_test(mpi_paths_test USES hkc_mpi_jobs NEEDS product mpi_paths)
# Optimised as in the stand-in, since a test steps through their instructions.
set(conduit messages/conduit.cpp messages/neighbours.cpp objects/turn.cpp)
list(TRANSFORM conduit PREPEND ${PROJECT_SOURCE_DIR}/mpi/rank/)
target_sources(mpi_paths_test PRIVATE ${conduit})
set_source_files_properties(${conduit} PROPERTIES COMPILE_OPTIONS -O3)
