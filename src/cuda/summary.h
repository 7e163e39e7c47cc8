// The ledger as people see it: in an image, in `hkc status` and in messages. These need the lock.
#pragma once

#include "src/cuda/device.h"
#include "src/cuda/ledger.h"

namespace hkc::cuda {

// Of a device at rest. fail()s on a driver error.
image::DeviceSummary summarize(Section& section);

// The kernels that are running, as far as the ledger knows, in the streams that `wanted` picks.
std::vector<RunningKernel> running_kernels(bool (*wanted)(const Stream&));

// What the app has allocated on `gpu`, or on all of them.
uint64_t device_bytes(std::optional<CUdevice> gpu = std::nullopt);

}  // namespace hkc::cuda
