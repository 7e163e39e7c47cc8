// Asking a stream's launches to stop. recover.h takes back what is left of them.
#pragma once

#include "src/cuda/registry/device_lock.h"

namespace hkc::cuda {

// Whether a stop would spare a checkpoint any wait for `stream`.
bool is_worth_stopping(const Stream& stream);

// Asks every launch that is not fenced to stop, through host memory alone, so that nothing can hold it up.
// No stream may be stopped already.
void publish_stops(const DeviceLock& lock);

// For a stream whose turn is over (queue/seating.h): stops its launch, so that its other CTAs get in. If none
// has got in yet, it stops the other kernels that wait instead, which may fill the GPU while they wait for
// this one.
void change_turns(const DeviceLock& lock, Stream& stream);

}  // namespace hkc::cuda
