// The device as people see it: in an image, in `hkc status` and in messages.
#pragma once

#include <functional>

#include "src/cuda/device.h"
#include "src/cuda/registry/device_lock.h"

namespace hkc::cuda {

// Of a device at rest. fail()s on a driver error.
image::DeviceSummary summarize(DeviceLock& lock);

// The kernels that are running, as far as we know, in the streams that `wanted` picks.
std::vector<RunningKernel> running_kernels(const DeviceLock& lock,
                                           const std::function<bool(const Stream&)>& wanted);

}  // namespace hkc::cuda
