# Samples that use hkc.h, and so are linked with libhkc.
hkc_cuda_program(heat_lossy SOURCES heat_lossy.cu FOLDER samples
  HEADERS ../heat.cuh ../sample.cuh ${PROJECT_SOURCE_DIR}/include/hkc.h
  FLAGS -O3 -arch=sm_80 -L${CMAKE_LIBRARY_OUTPUT_DIRECTORY} -lhkc -Xlinker=-rpath,${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
add_dependencies(heat_lossy_program hkc_preload)
add_dependencies(samples heat_lossy_program)
