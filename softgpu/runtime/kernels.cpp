// Launching kernels, and questions about them.
#include <iterator>

#include "softgpu/runtime/registry.h"

namespace softgpu::runtime {
namespace {

struct Configuration {
  dim3 grid;
  dim3 block;
  size_t shared_bytes = 0;
  cudaStream_t stream = nullptr;
};

// <<<...>>> pushes one, and the kernel's stub pops it. A launch's arguments may themselves launch kernels.
struct Configurations {
  Configuration items[16];
  size_t count = 0;
};

constinit thread_local Configurations configurations;

// The driver has one code for all bad values. The runtime tells a shape that no kernel could have.
void check_launch(cudaError_t result, dim3 grid, dim3 block) {
  const uint64_t threads = uint64_t{block.x} * block.y * block.z;
  const bool possible = threads > 0 && threads <= 1024 && block.z <= 64 && grid.x > 0 &&
                        grid.x <= INT32_MAX && grid.y > 0 && grid.y <= UINT16_MAX && grid.z > 0 &&
                        grid.z <= UINT16_MAX;
  check(result == cudaErrorInvalidValue && !possible ? cudaErrorInvalidConfiguration : result);
}

}  // namespace

SOFTGPU_VISIBLE unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                                     cudaStream_t stream) {
  if (configurations.count == std::size(configurations.items))
    return this_thread.last_error = cudaErrorLaunchMaxDepthExceeded;
  configurations.items[configurations.count++] = {grid, block, shared_bytes, stream};
  return 0;
}

SOFTGPU_CALL(__cudaPopCallConfiguration, dim3* grid, dim3* block, size_t* shared_bytes,
             cudaStream_t* stream) {
  require(configurations.count > 0, cudaErrorMissingConfiguration);
  const Configuration& top = configurations.items[--configurations.count];
  *grid = top.grid;
  *block = top.block;
  *shared_bytes = top.shared_bytes;
  *stream = top.stream;
}

// A stub asks once and ignores the result, so it gets the host function back, and each launch reports its own
// errors.
SOFTGPU_CALL(__cudaGetKernel, cudaKernel_t* kernel, const void* function) {
  *kernel = convert<cudaKernel_t>(function);
}

SOFTGPU_CALL(cudaGetKernel, cudaKernel_t* kernel, const void* function) {
  use_context();
  given(kernel) = kernel_for(function);
}

SOFTGPU_CALL(cudaGetFuncBySymbol, cudaFunction_t* result, const void* function) {
  given(result) = function_for(function);
}

SOFTGPU_STREAM_CALL(cudaLaunchKernel, _ptsz, const void* function, dim3 grid, dim3 block, void** arguments,
                    size_t shared_bytes, cudaStream_t stream) {
  use_context();
  check_launch(DRIVER(cuLaunchKernel, 4000)
                   .attempt(kernel_for(function), grid.x, grid.y, grid.z, block.x, block.y, block.z,
                            shared_bytes, stream, arguments, nullptr),
               grid, block);
}

SOFTGPU_STREAM_CALL(__cudaLaunchKernel, _ptsz, cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments,
                    size_t shared_bytes, cudaStream_t stream) {
  body_cudaLaunchKernel(kernel, grid, block, arguments, shared_bytes, stream);
}

SOFTGPU_STREAM_CALL(cudaLaunchCooperativeKernel, _ptsz, const void* function, dim3 grid, dim3 block,
                    void** arguments, size_t shared_bytes, cudaStream_t stream) {
  use_context();
  check_launch(DRIVER(cuLaunchCooperativeKernel, 9000)
                   .attempt(kernel_for(function), grid.x, grid.y, grid.z, block.x, block.y, block.z,
                            shared_bytes, stream, arguments),
               grid, block);
}

SOFTGPU_STREAM_CALL(cudaLaunchKernelExC, _ptsz, const cudaLaunchConfig_t* config, const void* function,
                    void** arguments) {
  use_context();
  const dim3 grid = given(config).gridDim;
  const dim3 block = config->blockDim;
  const CUlaunchConfig converted{grid.x,
                                 grid.y,
                                 grid.z,
                                 block.x,
                                 block.y,
                                 block.z,
                                 static_cast<unsigned>(config->dynamicSmemBytes),
                                 config->stream,
                                 convert<CUlaunchAttribute*>(config->attrs),
                                 config->numAttrs};
  check_launch(DRIVER(cuLaunchKernelEx, 11060).attempt(&converted, kernel_for(function), arguments, nullptr),
               grid, block);
}

SOFTGPU_CALL(cudaFuncGetAttributes, cudaFuncAttributes* attributes, const void* function) {
  CUfunction handle = function_for(function);
  const auto get = [&](CUfunction_attribute attribute) {
    int value = 0;
    DRIVER(cuFuncGetAttribute, 2020)(&value, attribute, handle);
    return value;
  };
  given(attributes) = {
      .sharedSizeBytes = static_cast<size_t>(get(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)),
      .constSizeBytes = static_cast<size_t>(get(CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES)),
      .localSizeBytes = static_cast<size_t>(get(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)),
      .maxThreadsPerBlock = get(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
      .numRegs = get(CU_FUNC_ATTRIBUTE_NUM_REGS),
      .ptxVersion = get(CU_FUNC_ATTRIBUTE_PTX_VERSION),
      .binaryVersion = get(CU_FUNC_ATTRIBUTE_BINARY_VERSION),
      .maxDynamicSharedSizeBytes = get(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES),
      .preferredShmemCarveout = get(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT),
  };
}

SOFTGPU_CALL(cudaFuncSetAttribute, const void* function, cudaFuncAttribute attribute, int value) {
  DRIVER(cuFuncSetAttribute, 9000)(function_for(function), attribute, value);
}

SOFTGPU_CALL(cudaKernelSetAttributeForDevice, cudaKernel_t kernel, cudaFuncAttribute attribute, int value,
             int device) {
  use_context();
  DRIVER(cuKernelSetAttribute, 12000)(attribute, value, kernel_for(kernel), device);
}

SOFTGPU_CALL(cudaFuncSetCacheConfig, const void* function, cudaFuncCache config) {
  DRIVER(cuFuncSetCacheConfig, 3000)(function_for(function), config);
}

SOFTGPU_CALL(cudaFuncSetSharedMemConfig, const void* function, cudaSharedMemConfig config) {
  DRIVER(cuFuncSetSharedMemConfig, 4020)(function_for(function), config);
}

SOFTGPU_CALL(cudaFuncGetName, const char** name, const void* function) {
  DRIVER(cuFuncGetName, 12030)(name, function_for(function));
}

SOFTGPU_CALL(cudaFuncGetParamInfo, const void* function, size_t index, size_t* offset, size_t* size) {
  DRIVER(cuFuncGetParamInfo, 12040)(function_for(function), index, offset, size);
}

SOFTGPU_CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, int* blocks, const void* function,
             int threads, size_t shared_bytes, unsigned flags) {
  DRIVER(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, 7000)(blocks, function_for(function), threads,
                                                                     shared_bytes, flags);
}

SOFTGPU_CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessor, int* blocks, const void* function, int threads,
             size_t shared_bytes) {
  body_cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, function, threads, shared_bytes, 0);
}

SOFTGPU_CALL(cudaOccupancyAvailableDynamicSMemPerBlock, size_t* shared_bytes, const void* function,
             int blocks, int threads) {
  DRIVER(cuOccupancyAvailableDynamicSMemPerBlock, 10020)(shared_bytes, function_for(function), blocks,
                                                         threads);
}

}  // namespace softgpu::runtime
