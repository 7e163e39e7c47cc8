// Events. A record is opaque work, so what the driver says of one that it has seen is always true.
#include "src/cuda/api/handlers.h"
#include "src/cuda/api/lookup.h"
#include "src/cuda/submit/stand_in.h"
#include "src/cuda/submit/submit.h"

namespace hkc::cuda::api {
namespace {

// We don't know an event's context, so any context's failure is reported.
CUresult answer_for_any_context(const DeviceLock& lock, CUresult result) {
  for (const auto& context : lock.registry().contexts()) {
    if (result == CUDA_SUCCESS) result = context->answer_wait(result);
  }
  return result;
}

// The flags of a record or a wait make it a node of a graph that is being captured.
bool note_event_flags(const DeviceLock& lock, const Call& call) {
  const bool has_flags = call.get_or(arg::flags, 0) != 0;
  lock.app().graphs_use_events |= has_flags;
  return has_flags;
}

}  // namespace

CUresult record_event(DeviceLock& lock, Call& call) {
  const bool has_flags = note_event_flags(lock, call);
  Stream* stream = stream_of(lock, call);
  if (stream == nullptr) return forward(lock, call);
  OpaqueWork work{.call = call, .object = call[arg::event], .records_event = true};
  return submit_or_hold(lock, *stream, work, [&] { return work.object != nullptr && !has_flags; });
}

CUresult wait_event(DeviceLock& lock, Call& call) {
  const bool has_flags = note_event_flags(lock, call);
  Stream* stream = stream_of(lock, call);
  if (stream == nullptr) return forward(lock, call);
  const Pin pin(*stream);
  Context& context = stream->context();
  // Waiting for a captured event draws this stream into the capture.
  if (lock.registry().has_captures() && !context.is_capturing()) enter_capture(lock, context);
  if (context.is_capturing()) end_diversion(lock, *stream);
  OpaqueWork work{.call = call, .object = call[arg::event]};
  return submit_or_hold(lock, *stream, work, [&] { return work.object != nullptr && !has_flags; });
}

CUresult sync_event(DeviceLock& lock, Call& call) {
  if (const std::optional<Ticket> record = lock.order().held_record(call[arg::event]))
    await_held_uses(lock, call[arg::event], *record + 1, Wait::like_driver);
  return answer_for_any_context(lock, forward(lock, call));
}

CUresult query_events(DeviceLock& lock, Call& call) {
  const WorkOrder& order = lock.order();
  if (order.held_record(call[arg::event]) || order.held_record(call.get_or(arg::start_event, nullptr)))
    return CUDA_ERROR_NOT_READY;
  return answer_for_any_context(lock, forward(lock, call));
}

CUresult destroy_object(DeviceLock& lock, Call& call) {
  return lock.order().put_off_destroy(call[arg::object], call) ? CUDA_SUCCESS : forward(lock, call);
}

}  // namespace hkc::cuda::api
