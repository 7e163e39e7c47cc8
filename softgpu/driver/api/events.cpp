// Events.
#include "softgpu/driver/entry.h"
#include "softgpu/driver/work/capture.h"
#include "softgpu/driver/work/event.h"
#include "softgpu/driver/work/meter.h"
#include "softgpu/driver/work/submit.h"

namespace softgpu::driver {
namespace {

std::shared_ptr<Event> event_to_ask(CUevent handle) {
  auto event = lookup<Event>(handle);
  event->context->check();
  if (event->capture) event->capture->invalidate(CUDA_ERROR_CAPTURED_EVENT);
  check_safe_during_capture();
  return event;
}

}  // namespace

SOFTGPU_CALL(cuEventCreate, 2000, CUevent* handle, unsigned flags) {
  require(handle != nullptr &&
          flags <= (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS));
  require((flags & CU_EVENT_INTERPROCESS) == 0 || (flags & CU_EVENT_DISABLE_TIMING) != 0);
  const auto event = publish<Event>(current_context());
  event->flags = flags;
  *handle = handle_of(event);
}

SOFTGPU_CALL(cuEventDestroy_v2, 4000, CUevent handle) { withdraw(*lookup<Event>(handle)); }

SOFTGPU_STREAM_CALL(cuEventRecordWithFlags, _ptsz, 11010, CUevent handle, CUstream stream_handle,
                    unsigned flags) {
  const auto stream = stream_for_work(stream_handle);
  const auto event = lookup<Event>(handle);
  require(event->context == stream->context, CUDA_ERROR_INVALID_HANDLE);
  require(flags <= CU_EVENT_RECORD_EXTERNAL);
  require(flags == 0 || stream->capture, CUDA_ERROR_ILLEGAL_STATE);
  if (!stream->capture || flags == CU_EVENT_RECORD_EXTERNAL) {
    return submit(*stream, std::make_shared<RecordCommand>(handle));
  }
  event->capture = stream->capture;
  event->captured_nodes = stream->capture_tail;
}

SOFTGPU_STREAM_CALL(cuEventRecord, _ptsz, 2000, CUevent event, CUstream stream) {
  body_cuEventRecordWithFlags(event, stream, 0);
}

SOFTGPU_CALL(cuCtxRecordEvent, 12050, CUcontext context_handle, CUevent handle) {
  const auto context = context_at(context_handle);
  const auto event = event_to_ask(handle);
  require(event->context == context, CUDA_ERROR_INVALID_HANDLE);
  event->work = pending_work(*context);
  event->time = std::make_shared<Clock::time_point>(Clock::now());
}

SOFTGPU_STREAM_CALL(cuStreamWaitEvent, _ptsz, 3020, CUstream stream_handle, CUevent handle, unsigned flags) {
  const auto stream = stream_for_work(stream_handle);
  const auto event = lookup<Event>(handle);
  require(flags <= CU_EVENT_WAIT_EXTERNAL);
  if (flags == 0 && event->capture) {
    require(!event->capture->streams.empty(), CUDA_ERROR_CAPTURED_EVENT);
    return join_capture(stream, event->capture, event->captured_nodes);
  }
  if (flags == 0 && stream->capture) {
    if (event->time) stream->capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    return;
  }
  submit(*stream, std::make_shared<WaitCommand>(handle));
}

SOFTGPU_CALL(cuEventQuery, 2000, CUevent event) {
  if (reached(event_to_ask(event)->work)) return;
  note_unfinished_poll(event);
  Call::answer(CUDA_ERROR_NOT_READY);
}

SOFTGPU_CALL(cuEventSynchronize, 2000, CUevent handle) {
  const auto event = event_to_ask(handle);
  synchronize(*event->context, Markers(event->work));
}

SOFTGPU_CALL(cuEventElapsedTime_v2, 12080, float* milliseconds, CUevent first, CUevent second) {
  const auto start = event_to_ask(first);
  const auto end = event_to_ask(second);
  require(start->time && end->time && ((start->flags | end->flags) & CU_EVENT_DISABLE_TIMING) == 0,
          CUDA_ERROR_INVALID_HANDLE);
  require(reached(start->work) && reached(end->work), CUDA_ERROR_NOT_READY);
  given(milliseconds) = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
}

SOFTGPU_CALL(cuEventElapsedTime, 2000, float* milliseconds, CUevent first, CUevent second) {
  body_cuEventElapsedTime_v2(milliseconds, first, second);
}

}  // namespace softgpu::driver
