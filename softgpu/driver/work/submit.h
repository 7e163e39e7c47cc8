// How calls give work to a stream, or wait for it, under the rules of stream capture.
#pragma once

#include "softgpu/driver/work/stream.h"

namespace softgpu::driver {

// As stream_at(), for a call that gives the stream work or waits for it: also applies the rules of capture.
std::shared_ptr<Stream> stream_for_work(CUstream handle);
// The same, for a call that can't be captured.
std::shared_ptr<Stream> uncaptured_stream(CUstream handle);

// Enqueues the command once there is room, or captures it.
void submit(Stream& stream, const CommandPtr& command);

// What allocating and freeing do first: they are illegal during capture, and may wait for the device.
void prepare_to_allocate(Context& context);
void prepare_to_free(Context& context);

}  // namespace softgpu::driver
