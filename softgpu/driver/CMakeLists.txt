include(../common/library.cmake)

file(GLOB sources CONFIGURE_DEPENDS *.cpp */*.cpp)
softgpu_shared_library(softgpu_cuda cuda 1 ${sources})
softgpu_export_only(softgpu_cuda "cu[A-Z]*")
softgpu_error_names(cuda.h "CUDA_SUCCESS|CUDA_ERROR_[A-Z0-9_]+")
target_include_directories(softgpu_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(softgpu_cuda PRIVATE softgpu_engine hkc_cache dep::cuda_headers)
# The time goes in the engine, and this builds in half the time.
target_compile_options(softgpu_cuda PRIVATE -O1)
