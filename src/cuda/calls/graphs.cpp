// Graphs. Their kernels stay original, so a launched graph is opaque work.
#include <algorithm>

#include "src/cuda/calls/calls.h"
#include "src/cuda/submit.h"

namespace hkc::cuda {

void calls::enter_capture(Section& section, Context& context) {
  Ledger& state = ledger();
  const auto is_unsettled = [](const Stream& stream) {
    return stream.has_freezable() || stream.stopped() || !stream.held.empty();
  };
  ++context.about_to_capture;
  do {
    settle(section, &context);
    section.pass_when([&] { return state.worker_in != &context && context.own_calls == 0; });
  } while (!context.capturing && context.in_play.any(is_unsettled));
  --context.about_to_capture;
  context.capturing = !state.captures.empty();
}

CUresult calls::begin_capture(Section& section, Call& call) {
  Ledger& state = ledger();
  Stream* stream = stream_of(section, call);
  if (stream == nullptr) return forward(section, call);
  const Pin pin(*stream);
  if (!stream->context->capturing) enter_capture(section, *stream->context);
  const bool again = std::find(state.captures.begin(), state.captures.end(), stream) != state.captures.end();
  if (!again) state.captures.push_back(stream);
  stream->context->capturing = true;
  return_to_own_queue(section, *stream);
  const CUresult result = forward(section, call);
  if (result != CUDA_SUCCESS && !again) capture_ended(*stream);
  return result;
}

CUresult calls::end_capture(Section& section, Call& call) {
  Stream* stream = stream_of(section, call);
  if (stream == nullptr) return forward(section, call);
  const Pin pin(*stream);
  // Some errors end the capture, and some don't.
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = section.in_driver([&] {
    const CUresult ended = driver::forward(call);
    if (ended != CUDA_SUCCESS) HKC_CU(cuStreamIsCapturing)(stream->handle, &status);
    return ended;
  });
  if (status == CU_STREAM_CAPTURE_STATUS_NONE) capture_ended(*stream);
  return result;
}

CUresult calls::launch_graph(Section& section, Call& call) {
  // Which events it records or waits for we can't tell, so neither it nor any use of them may be held.
  const bool uses_events = ledger().graphs_use_events;
  if (uses_events) settle(section, nullptr);
  Stream* stream = stream_of(section, call);
  if (stream == nullptr) return forward(section, call);
  Opaque work{.call = call, .object = call[arg::object], .ctas = UINT32_MAX};
  return submit_or_hold(section, *stream, work,
                        [&](Opaque&) { return work.object != nullptr && !uses_events; });
}

CUresult calls::add_node(Section& section, Call& call) {
  bool event_node = true;
  if (call.has(arg::node)) {
    const CUgraphNodeParams* node = call[arg::node];
    event_node = node != nullptr && (node->type == CU_GRAPH_NODE_TYPE_EVENT_RECORD ||
                                     node->type == CU_GRAPH_NODE_TYPE_WAIT_EVENT);
  }
  ledger().graphs_use_events = ledger().graphs_use_events || event_node;
  return forward(section, call);
}

CUresult calls::change_object(Section& section, Call& call) {
  await_held_uses(section, call[arg::object], ledger().next_ticket, Wait::of_our_own);
  return forward(section, call);
}

}  // namespace hkc::cuda
