#include "src/voting/device/downloads.h"

#include "src/cuda/api/dispatch.h"
#include "src/cuda/registry/device_lock.h"

namespace hkc::voting {
namespace {

using driver::Call;
using driver::Id;

// Where a copy puts its data: so many slices of so many rows.
struct Download {
  uint64_t from = 0;  // 0 for an array.
  uint64_t to = 0;
  uint64_t width = 0;
  uint64_t rows = 1;
  uint64_t row_pitch = 0;
  uint64_t slices = 1;
  uint64_t slice_pitch = 0;
};

// The driver knows nothing of pageable memory, and hkc nothing of what a graph has allocated.
bool is_on_host(const Layout& layout, uint64_t address) {
  if (const Place* place = layout.find(address)) return place->is_pinned();
  unsigned type = 0;
  Call ask = HKC_CALL(cuPointerGetAttribute)(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address);
  return cuda::dispatch(ask) != CUDA_SUCCESS || type != CU_MEMORYTYPE_DEVICE;
}

// With `to` at the corner of the whole destination.
template <class Copy>
std::optional<Download> download_of_box(const Layout& layout, const Copy& c) {
  const auto is_host = [&](CUmemorytype type, CUdeviceptr unified) {
    return type == CU_MEMORYTYPE_HOST || (type == CU_MEMORYTYPE_UNIFIED && is_on_host(layout, unified));
  };
  if (!is_host(c.dstMemoryType, c.dstDevice) || is_host(c.srcMemoryType, c.srcDevice)) return std::nullopt;
  const uint64_t to =
      c.dstMemoryType == CU_MEMORYTYPE_HOST ? reinterpret_cast<uint64_t>(c.dstHost) : c.dstDevice;
  return Download{.from = c.srcMemoryType == CU_MEMORYTYPE_ARRAY ? 0 : c.srcDevice,
                  .to = to + c.dstY * c.dstPitch + c.dstXInBytes,
                  .width = c.WidthInBytes,
                  .rows = c.Height,
                  .row_pitch = c.dstPitch};
}

std::optional<Download> download_of(const Layout& layout, const Call& call) {
  if (call.has(arg::copy_2d)) return download_of_box(layout, *call[arg::copy_2d]);
  if (call.has(arg::copy_3d)) {
    const CUDA_MEMCPY3D& c = *call[arg::copy_3d];
    std::optional<Download> found = download_of_box(layout, c);
    if (!found) return found;
    found->slices = c.Depth;
    found->slice_pitch = c.dstHeight * c.dstPitch;
    found->to += c.dstZ * found->slice_pitch;
    return found;
  }
  const bool is_download = call.is(Id::k_cuMemcpy) || call.is(Id::k_cuMemcpyAsync)
                               ? is_on_host(layout, call[arg::to]) && !is_on_host(layout, call[arg::from])
                               : call.is(Id::k_cuMemcpyDtoH_v2) || call.is(Id::k_cuMemcpyDtoHAsync_v2);
  if (!is_download) return std::nullopt;
  return Download{.from = call[arg::from], .to = call[arg::to], .width = call[arg::bytes]};
}

struct Delivery {
  Evidence& evidence;
  std::shared_ptr<const Layout> layout;
  Download download;
  bool is_in_graph = false;  // Then it comes with every launch of the graph, and is never freed.

  void add_to_evidence() const {
    if (!evidence.is_in_stretch()) return;
    const Download& d = download;
    Fingerprint sum;
    for (uint64_t row = 0; row < d.slices * d.rows; ++row) {
      const uint64_t start = d.to + row / d.rows * d.slice_pitch + row % d.rows * d.row_pitch;
      sum += layout->fingerprint({reinterpret_cast<const std::byte*>(start), d.width}, row * d.width);
    }
    evidence.add_copy(layout->find(d.from), sum);
  }
};

// Without memory for it, the ballot differs, which is the safe side.
void on_delivery(void* data) {
  const auto* delivery = static_cast<const Delivery*>(data);
  static_cast<void>(attempt([&] { delivery->add_to_evidence(); }));
  if (!delivery->is_in_graph) delete delivery;
}

// The program will hear of a fault at its next call.
bool has_worked(Call call) {
  const auto result = static_cast<CUresult>(cuda::dispatch(call));
  if (!cuda::is_sticky(result)) driver::check(result, "can't follow a copy to the host");
  return result == CUDA_SUCCESS;
}

}  // namespace

void follow_copy(const Call& call, Evidence& evidence) {
  if (call.is(Id::k_cuMemcpyHtoD_v2) || call.is(Id::k_cuMemcpyHtoDAsync_v2)) return;
  const bool is_in_graph = call.has(arg::stream) && is_being_captured(stream_in(call));
  if (!is_in_graph && !evidence.is_in_stretch()) return;
  const std::shared_ptr<const Layout> layout = evidence.layout();
  const std::optional<Download> download = download_of(*layout, call);
  if (!download) return;
  const Delivery delivery{evidence, layout, *download, is_in_graph};
  if (!call.has(arg::stream)) return delivery.add_to_evidence();
  // The driver waits for a copy to pageable memory anyway, and the program may then free that at once.
  if (!is_in_graph && layout->find(download->to) == nullptr) {
    if (has_worked(HKC_CALL(cuStreamSynchronize)(stream_in(call)))) delivery.add_to_evidence();
    return;
  }
  auto later = std::make_unique<Delivery>(delivery);
  if (has_worked(HKC_CALL(cuLaunchHostFunc)(stream_in(call), on_delivery, later.get())))
    static_cast<void>(later.release());  // NOLINT(bugprone-unused-return-value): on_delivery() owns it.
}

bool may_download_unseen(const Call& call, Evidence& evidence) {
  if (call.entry().kind == driver::Kind::add_node) {
    const CUgraphNodeParams* node = call.get_or(arg::node, nullptr);
    const bool is_copy = node != nullptr && node->type == CU_GRAPH_NODE_TYPE_MEMCPY;
    const CUDA_MEMCPY3D* copy = is_copy ? &node->memcpy.copyParams : call.get_or(arg::copy_3d, nullptr);
    return copy != nullptr && download_of_box(*evidence.layout(), *copy);
  }
  const std::string_view name = call.entry().name;
  const auto has = [&](std::string_view part) { return name.find(part) != std::string_view::npos; };
  return name.starts_with("cuMemcpy") && (has("AtoH") || has("Batch") || has("WithAttributes"));
}

CUstream stream_in(const Call& call) {
  return call[arg::stream] == nullptr && call.entry().per_thread ? CU_STREAM_PER_THREAD : call[arg::stream];
}

bool is_being_captured(CUstream stream) {
  cuda::DeviceLock lock;
  if (!lock.registry().has_captures()) return false;
  lock.pass_gate();
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  lock.in_driver([&] { return HKC_CU(cuStreamIsCapturing)(stream, &status); });
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

}  // namespace hkc::voting
