include(../common/library.cmake)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(softgpu_runtime OBJECT ${sources})
softgpu_error_names(driver_types.h "cudaSuccess|cudaError[A-Za-z0-9]+")
target_include_directories(softgpu_runtime PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(softgpu_runtime PUBLIC dep::cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(softgpu_runtime PUBLIC -O1)

function(softgpu_runtime_library target major)
  softgpu_shared_library(${target} cudart ${major} versions/cuda${major}.cpp)
  softgpu_export_only(${target} "cuda*; __cuda*" libcudart.so.${major})
  target_link_libraries(${target} PRIVATE softgpu_runtime)
  add_dependencies(${target} softgpu_cuda)
endfunction()

softgpu_runtime_library(softgpu_cudart 13)
softgpu_runtime_library(softgpu_cudart12 12)
# Only one of the two can have the link named libcudart.so.
set_target_properties(softgpu_cudart12 PROPERTIES SUFFIX .so.12)
set_property(TARGET softgpu_cudart12 PROPERTY SOVERSION)
