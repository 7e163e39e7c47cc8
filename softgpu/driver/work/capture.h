// Stream capture, and the rules about what may be done meanwhile.
#pragma once

#include <memory>
#include <vector>

#include "softgpu/driver/work/graph.h"

namespace softgpu::driver {

struct Capture {
  uint64_t id = 0;
  uint64_t thread = 0;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::shared_ptr<Graph> graph;
  std::vector<std::shared_ptr<Stream>> streams;  // The one that began it is first. Empty once it has ended.
  bool valid = true;

  void check_valid() const { require(valid, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED); }
  // Spoils the capture, and refuses the call that did so.
  [[noreturn]] void invalidate(CUresult reason);
};

void begin_capture(const std::shared_ptr<Stream>& stream, CUstreamCaptureMode mode);
// The capture ends even if this refuses, unless the stream or the thread is the wrong one.
std::shared_ptr<Graph> end_capture(Stream& stream);
// Ends the context's captures, for its teardown.
void abandon_captures(const Context& context);

void capture_command(Stream& stream, const CommandPtr& command);
// Makes `stream` depend on `nodes`, and draws it into their capture.
void join_capture(const std::shared_ptr<Stream>& stream, const std::shared_ptr<Capture>& capture,
                  const std::vector<CUgraphNode>& nodes);

// Whether work in the legacy stream would depend on a stream that is being captured.
bool captures_blocking_stream(const Context& context);

// These invalidate the captures that are in the way, and refuse.
void check_legacy_stream_usable(const Context& context);
void check_nothing_captured(const Context& context);
// For what CUDA calls a potentially unsafe call.
void check_safe_during_capture();

}  // namespace softgpu::driver
