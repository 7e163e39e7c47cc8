// Streams, and host functions in them.
#include <algorithm>

#include "softgpu/driver/entry.h"
#include "softgpu/driver/work/capture.h"
#include "softgpu/driver/work/host_function.h"
#include "softgpu/driver/work/meter.h"
#include "softgpu/driver/work/submit.h"

namespace softgpu::driver {

SOFTGPU_CALL(cuStreamCreateWithPriority, 5050, CUstream* handle, unsigned flags, int priority) {
  require(handle != nullptr && flags <= CU_STREAM_NON_BLOCKING);
  const auto stream = make_stream(current_context());
  stream->blocking = flags != CU_STREAM_NON_BLOCKING;
  stream->priority = std::clamp(priority, kGreatestPriority, 0);
  add_object(stream);
  *handle = handle_of(stream);
}

SOFTGPU_CALL(cuStreamCreate, 2000, CUstream* handle, unsigned flags) {
  body_cuStreamCreateWithPriority(handle, flags, 0);
}

// The work that it has been given still runs.
SOFTGPU_CALL(cuStreamDestroy_v2, 4000, CUstream handle) { withdraw(*lookup<Stream>(handle)); }

SOFTGPU_STREAM_CALL(cuStreamGetPriority, _ptsz, 5050, CUstream stream, int* priority) {
  given(priority) = stream_at(stream)->priority;
}

SOFTGPU_STREAM_CALL(cuStreamGetFlags, _ptsz, 5050, CUstream stream, unsigned* flags) {
  given(flags) = stream_at(stream)->blocking ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING;
}

SOFTGPU_STREAM_CALL(cuStreamGetId, _ptsz, 12000, CUstream stream, unsigned long long* id) {
  given(id) = stream_at(stream)->id;
}

SOFTGPU_STREAM_CALL(cuStreamGetDevice, _ptsz, 12080, CUstream stream, CUdevice* device) {
  given(device) = stream_at(stream)->context->device->ordinal;
}

SOFTGPU_STREAM_CALL(cuStreamGetCtx, _ptsz, 9020, CUstream stream, CUcontext* context) {
  given(context) = handle_of(stream_at(stream)->context);
}

SOFTGPU_STREAM_CALL(cuStreamGetCtx_v2, _ptsz, 12050, CUstream stream, CUcontext* context, CUgreenCtx* green) {
  offer(context, handle_of(stream_at(stream)->context));
  offer(green, nullptr);
}

SOFTGPU_STREAM_CALL(cuStreamQuery, _ptsz, 2000, CUstream handle) {
  const auto stream = uncaptured_stream(handle);
  check_safe_during_capture();
  if (reached(pending_work(*stream))) return;
  note_unfinished_poll(stream.get());
  Call::answer(CUDA_ERROR_NOT_READY);
}

SOFTGPU_STREAM_CALL(cuStreamSynchronize, _ptsz, 2000, CUstream handle) {
  const auto stream = uncaptured_stream(handle);
  check_safe_during_capture();
  synchronize(*stream);
}

SOFTGPU_STREAM_CALL(cuLaunchHostFunc, _ptsz, 10000, CUstream stream, CUhostFn function, void* data) {
  submit(*stream_for_work(stream), std::make_shared<HostCommand>(CUDA_HOST_NODE_PARAMS{function, data}));
}

SOFTGPU_STREAM_CALL(cuStreamAddCallback, _ptsz, 5000, CUstream handle, CUstreamCallback callback, void* data,
                    unsigned flags) {
  require(callback != nullptr && flags == 0);
  const auto stream = uncaptured_stream(handle);
  wait_for_room(*stream);
  enqueue(*stream, host_task([=](CUresult status) { callback(handle, status, data); }));
}

}  // namespace softgpu::driver
