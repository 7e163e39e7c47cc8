// Attributes and occupancy of functions and kernels.
#include <algorithm>

#include "softgpu/driver/code/module.h"
#include "softgpu/driver/entry.h"

namespace softgpu::driver {
namespace {

std::shared_ptr<Function> function_at(CUfunction handle) {
  auto function = lookup<Function>(handle);
  function->context->check();
  return function;
}

std::shared_ptr<Function> describe(CUkernel kernel, CUdevice device) {
  return describe(lookup<LibraryKernel>(kernel), device_at(device));
}

void get_parameter(const Function& function, size_t index, size_t* offset, size_t* size) {
  require(index < function.parameters().size());
  given(offset) = function.parameters()[index].offset;
  offer(size, function.parameters()[index].size);
}

}  // namespace

SOFTGPU_CALL(cuFuncGetAttribute, 2020, int* value, CUfunction_attribute attribute, CUfunction function) {
  given(value) = function_at(function)->attribute(attribute);
}

SOFTGPU_CALL(cuKernelGetAttribute, 12000, int* value, CUfunction_attribute attribute, CUkernel kernel,
             CUdevice device) {
  given(value) = describe(kernel, device)->attribute(attribute);
}

SOFTGPU_CALL(cuFuncSetAttribute, 9000, CUfunction handle, CUfunction_attribute attribute, int value) {
  const auto function = function_at(handle);
  function->check_setting(attribute, value);
  function->settings[attribute] = value;
}

SOFTGPU_CALL(cuKernelSetAttribute, 12000, CUfunction_attribute attribute, int value, CUkernel kernel,
             CUdevice device) {
  describe(kernel, device)->check_setting(attribute, value);
  lookup<LibraryKernel>(kernel)->settings[device][attribute] = value;
}

// The device has no caches or banks to configure.
SOFTGPU_CALL(cuFuncSetCacheConfig, 3000, CUfunction function, CUfunc_cache) { function_at(function); }
SOFTGPU_CALL(cuFuncSetSharedMemConfig, 4020, CUfunction function, CUsharedconfig) { function_at(function); }
// pycuda calls it before each cuLaunchKernel, which has no use for it.
SOFTGPU_CALL(cuFuncSetBlockShape, 2000, CUfunction function, int x, int y, int z) {
  function_at(function);
  require(x > 0 && y > 0 && z > 0);
}
SOFTGPU_CALL(cuKernelSetCacheConfig, 12000, CUkernel kernel, CUfunc_cache, CUdevice) {
  lookup<LibraryKernel>(kernel);
}

SOFTGPU_CALL(cuFuncGetName, 12030, const char** name, CUfunction function) {
  given(name) = lookup<Function>(function)->kernel->name.c_str();
}

SOFTGPU_CALL(cuKernelGetName, 12030, const char** name, CUkernel kernel) {
  given(name) = lookup<LibraryKernel>(kernel)->name.c_str();
}

SOFTGPU_CALL(cuFuncGetParamInfo, 12040, CUfunction function, size_t index, size_t* offset, size_t* size) {
  get_parameter(*function_at(function), index, offset, size);
}

SOFTGPU_CALL(cuKernelGetParamInfo, 12040, CUkernel kernel, size_t index, size_t* offset, size_t* size) {
  get_parameter(*describe(kernel, 0), index, offset, size);
}

SOFTGPU_CALL(cuFuncGetModule, 11000, CUmodule* module, CUfunction function) {
  given(module) = Handle(function_at(function)->module);
}

SOFTGPU_CALL(cuKernelGetLibrary, 12050, CUlibrary* library, CUkernel kernel) {
  given(library) = Handle(lookup<LibraryKernel>(kernel)->library);
}

SOFTGPU_CALL(cuKernelGetFunction, 12000, CUfunction* function, CUkernel kernel) {
  given(function) = handle_of(function_of(lookup<LibraryKernel>(kernel), current_context()));
}

SOFTGPU_CALL(cuFuncIsLoaded, 12040, CUfunctionLoadingState* state, CUfunction function) {
  given(state) =
      function_at(function)->loaded ? CU_FUNCTION_LOADING_STATE_LOADED : CU_FUNCTION_LOADING_STATE_UNLOADED;
}

SOFTGPU_CALL(cuFuncLoad, 12040, CUfunction function) { function_at(function)->load(); }

SOFTGPU_CALL(cuOccupancyMaxActiveBlocksPerMultiprocessor, 6050, int* blocks, CUfunction function, int threads,
             size_t shared_bytes) {
  given(blocks) = function_or_kernel(function, current_context())->occupancy(threads, shared_bytes);
}

SOFTGPU_CALL(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, 7000, int* blocks, CUfunction function,
             int threads, size_t shared_bytes, unsigned) {
  body_cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, shared_bytes);
}

SOFTGPU_CALL(cuOccupancyMaxPotentialBlockSize, 6050, int* grid, int* block, CUfunction handle,
             CUoccupancyB2DSize shared_bytes_for, size_t shared_bytes, int limit) {
  const auto function = function_or_kernel(handle, current_context());
  const int largest = function->attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  given(grid) = given(block) = 0;
  for (int threads = limit > 0 ? std::min(limit, largest) : largest; threads > 0;
       threads = (threads - 1) / kWarpSize * kWarpSize) {
    if (shared_bytes_for != nullptr) shared_bytes = shared_bytes_for(threads);
    const int blocks = kMultiprocessors * function->occupancy(threads, shared_bytes);
    if (blocks * threads <= *grid * *block) continue;
    *grid = blocks;
    *block = threads;
  }
}

SOFTGPU_CALL(cuOccupancyMaxPotentialBlockSizeWithFlags, 7000, int* grid, int* block, CUfunction function,
             CUoccupancyB2DSize shared_bytes_for, size_t shared_bytes, int limit, unsigned) {
  body_cuOccupancyMaxPotentialBlockSize(grid, block, function, shared_bytes_for, shared_bytes, limit);
}

SOFTGPU_CALL(cuOccupancyAvailableDynamicSMemPerBlock, 10020, size_t* shared_bytes, CUfunction handle,
             int blocks, int threads) {
  const auto function = function_or_kernel(handle, current_context());
  require(blocks > 0 && function->occupancy(threads, 0) >= blocks);
  const int left = kSharedPerMultiprocessor / blocks - kSharedReservedPerBlock -
                   function->attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  given(shared_bytes) = std::min(left, function->attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES));
}

}  // namespace softgpu::driver
