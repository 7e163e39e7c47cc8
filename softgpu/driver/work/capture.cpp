#include "softgpu/driver/work/capture.h"

#include <algorithm>
#include <set>

namespace softgpu::driver {
namespace {

std::vector<std::shared_ptr<Capture>>& captures() {
  return immortal<std::vector<std::shared_ptr<Capture>>>();
}

void invalidate_where(CUresult reason, const std::function<bool(const Capture&)>& in_the_way) {
  bool any = false;
  for (const auto& capture : captures()) {
    if (!in_the_way(*capture)) continue;
    capture->valid = false;
    any = true;
  }
  require(!any, reason);
}

bool has_stream_in(const Capture& capture, const Context& context, bool blocking_only) {
  return std::ranges::any_of(capture.streams, [&](const auto& stream) {
    return stream->context.get() == &context && (stream->blocking || !blocking_only);
  });
}

// Whether every node leads to the tail of the stream that began the capture.
bool is_joined(const Capture& capture) {
  std::set<const Node*> seen;
  std::vector<const Node*> pending;
  for (CUgraphNode handle : capture.streams.front()->capture_tail)
    pending.push_back(&capture.graph->node_at(handle));
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (seen.insert(node).second)
      pending.insert(pending.end(), node->dependencies.begin(), node->dependencies.end());
  }
  const auto is_seen = [&](CUgraphNode handle) { return seen.contains(&capture.graph->node_at(handle)); };
  return std::ranges::all_of(capture.streams, [&](const auto& stream) {
    return std::ranges::all_of(stream->capture_tail, is_seen);
  });
}

void close_capture(const std::shared_ptr<Capture>& capture) {
  for (const auto& stream : capture->streams) {
    stream->capture.reset();
    stream->capture_tail.clear();
  }
  capture->streams.clear();
  std::erase(captures(), capture);
}

}  // namespace

void Capture::invalidate(CUresult reason) {
  valid = false;
  refuse(reason);
}

void begin_capture(const std::shared_ptr<Stream>& stream, CUstreamCaptureMode mode) {
  require(mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
  require(!stream->is_legacy(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  require(!stream->capture, CUDA_ERROR_ILLEGAL_STATE);
  stream->capture =
      std::make_shared<Capture>(Capture{new_id(), this_thread().id, mode, publish<Graph>(), {stream}});
  captures().push_back(stream->capture);
}

std::shared_ptr<Graph> end_capture(Stream& stream) {
  const std::shared_ptr<Capture> capture = stream.capture;
  require(capture, CUDA_ERROR_ILLEGAL_STATE);
  if (capture->streams.front().get() != &stream) capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
  if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED && capture->thread != this_thread().id) {
    capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
  }
  const bool joined = is_joined(*capture);
  close_capture(capture);
  if (!capture->valid || !joined) withdraw(*capture->graph);
  capture->check_valid();
  require(joined, CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
  return std::move(capture->graph);
}

void abandon_captures(const Context& context) {
  for (const auto& capture : std::vector(captures())) {
    if (!has_stream_in(*capture, context, false)) continue;
    close_capture(capture);
    withdraw(*capture->graph);
  }
}

void capture_command(Stream& stream, const CommandPtr& command) {
  stream.capture_tail = {Handle(&stream.capture->graph->add(command, stream.capture_tail))};
}

void join_capture(const std::shared_ptr<Stream>& stream, const std::shared_ptr<Capture>& capture,
                  const std::vector<CUgraphNode>& nodes) {
  capture->check_valid();
  if (stream->is_legacy()) capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  if (!stream->capture) {
    stream->capture = capture;
    capture->streams.push_back(stream);
  } else if (stream->capture != capture) {
    stream->capture->valid = false;
    capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_MERGE);
  }
  for (CUgraphNode node : nodes) {
    if (std::ranges::count(stream->capture_tail, node) == 0) stream->capture_tail.push_back(node);
  }
}

bool captures_blocking_stream(const Context& context) {
  return std::ranges::any_of(captures(),
                             [&](const auto& capture) { return has_stream_in(*capture, context, true); });
}

void check_legacy_stream_usable(const Context& context) {
  invalidate_where(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                   [&](const Capture& capture) { return has_stream_in(capture, context, true); });
}

void check_nothing_captured(const Context& context) {
  invalidate_where(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                   [&](const Capture& capture) { return has_stream_in(capture, context, false); });
}

void check_safe_during_capture() {
  const ThreadState& thread = this_thread();
  if (thread.capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  invalidate_where(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, [&](const Capture& capture) {
    if (capture.thread == thread.id) return capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           thread.capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
  });
}

}  // namespace softgpu::driver
