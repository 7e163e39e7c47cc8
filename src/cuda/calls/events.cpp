// Events. A record is opaque work, so what the driver says of one that it has seen is always true.
#include "src/cuda/calls/calls.h"
#include "src/cuda/submit.h"

namespace hkc::cuda {
namespace {

// We don't know an event's context, so any context's failure is reported.
CUresult answer_for_any(CUresult result) {
  for (const auto& context : ledger().contexts) {
    if (result == CUDA_SUCCESS) result = calls::answer(*context, result);
  }
  return result;
}

}  // namespace

CUresult calls::record_event(Section& section, Call& call) {
  const bool has_flags = call.get_or(arg::flags, 0) != 0;
  ledger().graphs_use_events = ledger().graphs_use_events || has_flags;
  Stream* stream = stream_of(section, call);
  if (stream == nullptr) return forward(section, call);
  if (is_clear(*stream)) return submit_at_once(section, *stream, call);
  Opaque work{.call = call, .object = call[arg::event], .records_event = true};
  return submit_or_hold(section, *stream, work,
                        [&](Opaque&) { return work.object != nullptr && !has_flags; });
}

CUresult calls::wait_event(Section& section, Call& call) {
  const bool has_flags = call[arg::flags] != 0;
  ledger().graphs_use_events = ledger().graphs_use_events || has_flags;
  Stream* stream = stream_of(section, call);
  if (stream == nullptr) return forward(section, call);
  const Pin pin(*stream);
  // Waiting for a captured event draws this stream into the capture.
  if (!ledger().captures.empty() && !stream->context->capturing) enter_capture(section, *stream->context);
  if (stream->context->capturing) return_to_own_queue(section, *stream);
  if (is_clear(*stream)) return submit_at_once(section, *stream, call);
  Opaque work{.call = call, .object = call[arg::event]};
  return submit_or_hold(section, *stream, work,
                        [&](Opaque&) { return work.object != nullptr && !has_flags; });
}

CUresult calls::sync_event(Section& section, Call& call) {
  const auto* event = call[arg::event];
  if (has_held_record(event))
    await_held_uses(section, event, ledger().held_uses.at(event).last_record + 1, Wait::as_driver_would);
  return answer_for_any(forward(section, call));
}

CUresult calls::query_events(Section& section, Call& call) {
  const bool held = has_held_record(call[arg::event]) ||
                    (call.has(arg::start_event) && has_held_record(call[arg::start_event]));
  return held ? CUDA_ERROR_NOT_READY : answer_for_any(forward(section, call));
}

CUresult calls::destroy_object(Section& section, Call& call) {
  const auto uses = ledger().held_uses.find(call[arg::object]);
  if (uses == ledger().held_uses.end()) return forward(section, call);
  uses->second.destroy = call;
  return CUDA_SUCCESS;
}

}  // namespace hkc::cuda
