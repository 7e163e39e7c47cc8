# build/samples/NAME for each NAME.cu; the target `samples` builds them all.
add_custom_target(samples)
include(${PROJECT_SOURCE_DIR}/kit/programs.cmake)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cu)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  hkc_cuda_program(${name} SOURCES ${source} FOLDER samples)
  hkc_kit_program(samples/${name} SOURCES ${source} FLAGS -O3 -arch=sm_80)
  add_dependencies(samples ${name}_program)
endforeach()
add_subdirectory(mpi)
add_subdirectory(snapshots)
