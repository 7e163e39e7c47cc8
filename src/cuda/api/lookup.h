// From the app's handles to the registry's records, which these make for what they have not seen before.
// They return with the gate open. Null means that the driver doesn't know the handle either, and will say so.
#pragma once

#include "src/cuda/registry/device_lock.h"

namespace hkc::cuda {

Context* current_context(DeviceLock& lock);
CUcontext current_context_handle(DeviceLock& lock);

// With `per_thread`, a null handle means the calling thread's default stream.
Stream* find_stream(DeviceLock& lock, CUstream handle, bool per_thread);

// The stream that `call` enqueues on.
Stream* stream_of(DeviceLock& lock, const driver::Call& call);

}  // namespace hkc::cuda
