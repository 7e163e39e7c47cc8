// The thread that watches the device when somebody depends on it, submits held work, and recovers stopped
// streams. Any of its driver calls may block, which is why the checkpoint thread makes none of them.
#pragma once

#include "src/cuda/registry/device_lock.h"

namespace hkc::cuda {

// Does nothing the second time. If there can be no thread, all kernels run as originals.
void start_worker(const DeviceLock& lock);

}  // namespace hkc::cuda
