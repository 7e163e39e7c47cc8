# The stand-in for libmpi and its proxy, if Open MPI is installed.
include(${PROJECT_SOURCE_DIR}/cmake/open_mpi.cmake)
if(NOT TARGET dep::mpi)
  hkc_leave_out("support for MPI jobs, and its tests" "${why_no_mpi}" "run `make open-mpi`, and build again")
  return()
endif()

file(GLOB calls CONFIGURE_DEPENDS rank/calls/*.cpp rank/fortran/*.cpp)
file(GLOB rank CONFIGURE_DEPENDS rank/*.cpp rank/data/*.cpp rank/io/*.cpp rank/messages/*.cpp rank/objects/*.cpp
     rank/windows/*.cpp)
file(GLOB proxy CONFIGURE_DEPENDS proxy/*.cpp)

# At configure time, so that the linter finds the results without a build.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
execute_process(COMMAND ${CMAKE_C_COMPILER} -E -P -I${HKC_MPI_INCLUDE} -o ${generated}/mpi.i ${HKC_MPI_INCLUDE}/mpi.h
                COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${HKC_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/generate.py ${generated}/mpi.i ${generated} ${calls}
                COMMAND_ERROR_IS_FATAL ANY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
  generate.py fortran_bindings.py mpi_header.py other_calls.txt ${calls} ${HKC_MPI_INCLUDE}/mpi.h)
include_directories(SYSTEM ${CMAKE_CURRENT_BINARY_DIR})

add_library(hkc_mpi SHARED ${rank} ${calls})
set_target_properties(hkc_mpi PROPERTIES
  OUTPUT_NAME mpi SUFFIX .so.40 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/mpi INSTALL_RPATH $ORIGIN/..)
# At -O2, g++ would not vectorise the loops of reductions.
target_compile_options(hkc_mpi PRIVATE -O3)
target_link_libraries(hkc_mpi PRIVATE hkc_preload hkc_elf hkc_ranks dep::mpi_headers dep::cuda_headers rt)
target_link_options(hkc_mpi PRIVATE
  -static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL -Wl,-z,now -Wl,-z,defs -Wl,-Bsymbolic-functions
  -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

add_library(hkc_mpi_mpifh SHARED placeholder.c)
set_target_properties(hkc_mpi_mpifh PROPERTIES
  OUTPUT_NAME mpi_mpifh SUFFIX .so.40 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/mpi)
add_dependencies(hkc_mpi hkc_mpi_mpifh)

add_executable(hkc-mpi-proxy ${proxy})
set_target_properties(hkc-mpi-proxy PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/hkc)
target_link_libraries(hkc-mpi-proxy PRIVATE hkc_ranks hkc_store dep::mpi)
target_link_options(hkc-mpi-proxy PRIVATE -static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL)
