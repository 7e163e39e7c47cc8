// The fatbins, kernels and variables that nvcc's start-up code registers. A fatbin becomes a CUlibrary when
// one of its symbols is first used.
#pragma once

#include "softgpu/runtime/driver.h"

namespace softgpu::runtime {

// From a kernel's host function. Any other pointer is taken to be a CUkernel already.
CUkernel kernel_for(const void* function);
// In the current context.
CUfunction function_for(const void* function);
// The host function of a registered kernel; otherwise the function's own handle.
const void* host_function_of(CUfunction function);

struct Symbol {
  char* address = nullptr;
  size_t size = 0;
};

// From a variable's host address, in the current context.
Symbol symbol_for(const void* variable);

// As ensure_context(), and loads what can't wait for its first use: fatbins with managed variables, and all
// under CUDA_MODULE_LOADING=EAGER.
CUcontext use_context();

}  // namespace softgpu::runtime
