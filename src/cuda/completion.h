// Learning how far the device has got, in batches.
#pragma once

#include "src/cuda/stream.h"

namespace hkc::cuda {

// The driver has finished all of `stream` up to `position`. In a stopped stream that says nothing about the
// launches, which stay pending. It had not got there by `not_before`.
void retire(Stream& stream, Position position, Clock::time_point not_before = {});

// Records a marker behind all that has been submitted. The stream's context must be current, and a per-thread
// stream the caller's own. Returns whether it did.
bool mark(Section& section, Stream& stream);

// Lets other threads tell when the caller's per-thread stream has finished. Does nothing to any other stream.
void mark_to_end(Section& section, Stream& stream);

// Asks the driver, without waiting, and retires what has finished. With `markers_only` the stream itself is
// not queried. Returns whether anything had finished.
bool poll(Section& section, Stream& stream, bool markers_only = false);

// Waits in the driver for what has been submitted, in a way that does no harm to a capture which another
// thread begins meanwhile. A freeze ends the wait early, and so does a failure.
void outwait(Section& section, Stream& stream);

// Work that the app was told had been accepted has failed. Its next wait in `context` gets `result`.
void defer(Context& context, CUresult result);

// Whether `result` means that the context will never run anything again.
bool is_sticky(CUresult result);

void recycle(std::unique_ptr<Launch> launch);

// Warns, once for each kernel, of an original that has run for long and that another build would let us
// freeze.
void warn_of_long_originals(const Stream& stream, Clock::duration patience);

}  // namespace hkc::cuda
