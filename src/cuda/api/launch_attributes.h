// Which attributes of cuLaunchKernelEx a launch can keep through a freeze.
#pragma once

#include <optional>

#include "src/cuda/kernels/launch.h"

namespace hkc::cuda {

// The attributes of `config` that have an effect, if each means the same on a variant, on a replay and on a
// resume with another grid. A priority does; an event, a cluster or an overlap with the launch before does
// not.
std::optional<LaunchAttributes> repeatable_attributes(const CUlaunchConfig& config);

// Whether the driver is sure to take them. A launch that is held could not return its error.
bool gpu_accepts(const GpuLimits& gpu, const LaunchAttributes& attributes);

}  // namespace hkc::cuda
