// Learning how far the device has got, in batches.
#pragma once

#include "src/cuda/registry/device_lock.h"

namespace hkc::cuda {

// The driver has finished all of `stream` up to `position`.
void retire(DeviceLock& lock, Stream& stream, Position position, Clock::time_point not_before = {});

// Records a marker behind all that has been submitted. The stream's context must be current, and a per-thread
// stream the caller's own. Returns whether it did.
bool mark(DeviceLock& lock, Stream& stream);

// Lets other threads tell when the caller's per-thread stream has finished. Does nothing to any other stream.
void mark_to_end(DeviceLock& lock, Stream& stream);

enum class Ask { markers, markers_and_stream };

// Asks the driver, without waiting, and retires what has finished. Returns whether anything had.
bool poll(DeviceLock& lock, Stream& stream, Ask ask = Ask::markers_and_stream);

// Waits in the driver for what has been submitted, in a way that does no harm to a capture which another
// thread begins meanwhile. A freeze ends the wait early, and so does a failure.
void wait_in_driver(DeviceLock& lock, Stream& stream);

}  // namespace hkc::cuda
