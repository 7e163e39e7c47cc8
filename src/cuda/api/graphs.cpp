// Graphs. Their kernels stay original, so a launched graph is opaque work.
#include "src/cuda/api/handlers.h"
#include "src/cuda/api/lookup.h"
#include "src/cuda/submit/stand_in.h"
#include "src/cuda/submit/submit.h"

namespace hkc::cuda::api {
namespace {

void note_capture_ended(DeviceLock& lock, Stream& stream) {
  lock.registry().end_capture(stream);
  lock.announce();
}

}  // namespace

void enter_capture(DeviceLock& lock, Context& context) {
  const auto is_unsettled = [](const Stream& stream) {
    return stream.has_freezable() || stream.is_stopped() || !stream.held().empty();
  };
  const UseCount::Use waiting = context.capture_waiters().enter();
  do {
    settle(lock, &context);
    lock.pass_gate_when([&] { return !lock.worker().is_in(context) && !context.own_calls().any(); });
  } while (!context.is_capturing() && any_stream_of(context, Subset::active, is_unsettled));
  context.set_capturing(lock.registry().has_captures());
}

CUresult begin_capture(DeviceLock& lock, Call& call) {
  Stream* stream = stream_of(lock, call);
  if (stream == nullptr) return forward(lock, call);
  const Pin pin(*stream);
  if (!stream->context().is_capturing()) enter_capture(lock, stream->context());
  const bool is_new = lock.registry().begin_capture(*stream);
  end_diversion(lock, *stream);
  const CUresult result = forward(lock, call);
  if (result != CUDA_SUCCESS && is_new) note_capture_ended(lock, *stream);
  return result;
}

CUresult end_capture(DeviceLock& lock, Call& call) {
  Stream* stream = stream_of(lock, call);
  if (stream == nullptr) return forward(lock, call);
  const Pin pin(*stream);
  // Some errors end the capture, and some don't.
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = lock.in_driver([&] {
    const CUresult ended = driver::forward(call);
    if (ended != CUDA_SUCCESS) HKC_CU(cuStreamIsCapturing)(stream->handle(), &status);
    return ended;
  });
  if (status == CU_STREAM_CAPTURE_STATUS_NONE) note_capture_ended(lock, *stream);
  return result;
}

CUresult launch_graph(DeviceLock& lock, Call& call) {
  // We can't tell which events it records or waits for, so neither it nor any use of them may be held.
  const bool uses_events = lock.app().graphs_use_events;
  if (uses_events) settle(lock, nullptr);
  Stream* stream = stream_of(lock, call);
  if (stream == nullptr) return forward(lock, call);
  OpaqueWork work{.call = call, .object = call[arg::object], .ctas = UINT32_MAX};
  return submit_or_hold(lock, *stream, work, [&] { return work.object != nullptr && !uses_events; });
}

CUresult add_node(DeviceLock& lock, Call& call) {
  bool is_event_node = !call.has(arg::copy_3d);
  if (call.has(arg::node)) {
    const CUgraphNodeParams* node = call[arg::node];
    is_event_node = node != nullptr && (node->type == CU_GRAPH_NODE_TYPE_EVENT_RECORD ||
                                        node->type == CU_GRAPH_NODE_TYPE_WAIT_EVENT);
  }
  lock.app().graphs_use_events |= is_event_node;
  return forward(lock, call);
}

CUresult change_object(DeviceLock& lock, Call& call) {
  await_held_uses(lock, call[arg::object], lock.order().next_ticket(), Wait::added_by_hkc);
  return forward(lock, call);
}

}  // namespace hkc::cuda::api
