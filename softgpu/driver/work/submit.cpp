#include "softgpu/driver/work/submit.h"

#include "softgpu/driver/core/controls.h"
#include "softgpu/driver/work/capture.h"

namespace softgpu::driver {

std::shared_ptr<Stream> stream_for_work(CUstream handle) {
  std::shared_ptr<Stream> stream = stream_at(handle);
  if (stream->is_legacy()) check_legacy_stream_usable(*stream->context);
  if (stream->capture) stream->capture->check_valid();
  return stream;
}

std::shared_ptr<Stream> uncaptured_stream(CUstream handle) {
  std::shared_ptr<Stream> stream = stream_for_work(handle);
  if (stream->capture) stream->capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  return stream;
}

void submit(Stream& stream, const CommandPtr& command) {
  if (stream.capture) return capture_command(stream, command);
  wait_for_room(stream);
  stream.context->check();
  command->enqueue(stream);
}

void prepare_to_allocate(Context& context) {
  check_safe_during_capture();
  if (controls().alloc_waits) synchronize(context);
}

void prepare_to_free(Context& context) {
  check_safe_during_capture();
  synchronize(context);
}

}  // namespace softgpu::driver
