// Taking back what is left of a stopped stream's launches.
#pragma once

#include "src/cuda/registry/device_lock.h"

namespace hkc::cuda {

// For the worker: moves the stream on to its next StreamQueue::Stop, if it is ready for that, and returns
// whether it was. Never waits for a kernel. After the last step, what has not finished is at the front of the
// held work. fail()s if the kernels' records can't be right.
bool recover_step(DeviceLock& lock, Stream& stream);

}  // namespace hkc::cuda
