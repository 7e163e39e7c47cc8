// Building a kernel's variants and loading them beside the app's module. Nothing here holds the lock: it can
// take seconds, and loading may wait for running kernels. The kernel's context must be current.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "src/cuda/kernels/code.h"
#include "src/cuda/kernels/kernel.h"

namespace hkc::cuda {

// What of a module and its context these functions need.
struct Origin {
  void* module = nullptr;
  bool is_library = false;
  std::shared_ptr<const Code> code;
  CUdevice device = 0;
  GpuLimits gpu;
  CUstream side = nullptr;
};

struct Built {
  std::optional<LoadedVariants> variants;
  Error reason;  // Why there are none, or why they don't resume in flight.
};

Result<CUfunction> find_original(const Origin& origin, const std::string& name);
Built build_variants(const Origin& origin, const std::string& name, CUfunction original);
std::vector<std::string> kernel_names(const Origin& origin);

// Gives the variants, if there are any, the attributes that the app has set on the original.
Result<LaunchLimits> copy_attributes(CUfunction original, const LoadedVariants* variants,
                                     const GpuLimits& gpu, std::optional<CUfunc_cache> cache_config);

Result<std::vector<ptx::Parameter>> read_parameters(CUfunction original);

// How many CTAs of `shape` a multiprocessor holds, of whichever of a kernel and its two variants fits fewest.
uint64_t resident_on_multiprocessor(CUfunction original, const LoadedVariants& variants, const Shape& shape);

}  // namespace hkc::cuda
