// Moving a per-thread stream's work to its stand-in and back (registry/stream.h). The stream's context must
// be current.
#pragma once

#include "src/cuda/registry/device_lock.h"

namespace hkc::cuda {

// Makes `call` name the stream to which the work of `stream` goes now.
void retarget(const Stream& stream, driver::Call& call);

// Makes `stream` reachable. False if that is not possible yet.
bool divert(DeviceLock& lock, Stream& stream);

// Ends that, if it is so. For the stream's own thread, with nothing held. May return with the gate closed.
void end_diversion(DeviceLock& lock, Stream& stream);

}  // namespace hkc::cuda
