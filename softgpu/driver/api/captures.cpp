// Stream capture.
#include "softgpu/driver/entry.h"
#include "softgpu/driver/work/capture.h"

namespace softgpu::driver {

SOFTGPU_STREAM_CALL(cuStreamBeginCapture_v2, _ptsz, 10010, CUstream stream, CUstreamCaptureMode mode) {
  begin_capture(stream_at(stream), mode);
}

SOFTGPU_STREAM_CALL(cuStreamEndCapture, _ptsz, 10000, CUstream stream, CUgraph* graph) {
  given(graph) = nullptr;
  *graph = handle_of(end_capture(*stream_at(stream)));
}

SOFTGPU_CALL(cuThreadExchangeStreamCaptureMode, 10010, CUstreamCaptureMode* mode) {
  require(given(mode) <= CU_STREAM_CAPTURE_MODE_RELAXED);
  std::swap(*mode, this_thread().capture_mode);
}

SOFTGPU_STREAM_CALL(cuStreamGetCaptureInfo_v3, _ptsz, 12030, CUstream handle, CUstreamCaptureStatus* status,
                    cuuint64_t* id, CUgraph* graph, const CUgraphNode** tail, const CUgraphEdgeData** edges,
                    size_t* count) {
  const auto stream = stream_at(handle);
  require(!stream->is_legacy() || !captures_blocking_stream(*stream->context),
          CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  given(status) = CU_STREAM_CAPTURE_STATUS_NONE;
  if (!stream->capture) return;
  *status = stream->capture->valid ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_INVALIDATED;
  offer(id, stream->capture->id);
  offer(graph, handle_of(stream->capture->graph));
  offer(tail, stream->capture_tail.data());
  offer(edges, nullptr);
  offer(count, stream->capture_tail.size());
}

SOFTGPU_STREAM_CALL(cuStreamGetCaptureInfo_v2, _ptsz, 11030, CUstream stream, CUstreamCaptureStatus* status,
                    cuuint64_t* id, CUgraph* graph, const CUgraphNode** tail, size_t* count) {
  body_cuStreamGetCaptureInfo_v3(stream, status, id, graph, tail, nullptr, count);
}

SOFTGPU_STREAM_CALL(cuStreamIsCapturing, _ptsz, 10000, CUstream stream, CUstreamCaptureStatus* status) {
  body_cuStreamGetCaptureInfo_v2(stream, status, nullptr, nullptr, nullptr, nullptr);
}

// Edge data only allows more overlap, so it is ignored.
SOFTGPU_STREAM_CALL(cuStreamUpdateCaptureDependencies_v2, _ptsz, 12030, CUstream handle, CUgraphNode* nodes,
                    const CUgraphEdgeData*, size_t count, unsigned flags) {
  const auto stream = stream_at(handle);
  require(stream->capture, CUDA_ERROR_ILLEGAL_STATE);
  require((nodes != nullptr || count == 0) && flags <= CU_STREAM_SET_CAPTURE_DEPENDENCIES);
  const std::vector<CUgraphNode> added(nodes, nodes + count);
  for (CUgraphNode node : added) stream->capture->graph->node_at(node);
  if (flags == CU_STREAM_SET_CAPTURE_DEPENDENCIES) stream->capture_tail.clear();
  join_capture(stream, stream->capture, added);
}

SOFTGPU_STREAM_CALL(cuStreamUpdateCaptureDependencies, _ptsz, 11030, CUstream stream, CUgraphNode* nodes,
                    size_t count, unsigned flags) {
  body_cuStreamUpdateCaptureDependencies_v2(stream, nodes, nullptr, count, flags);
}

}  // namespace softgpu::driver
