// Copies. They return as early as "API synchronization behavior" in the CUDA manual lets them.
#include "softgpu/common/copy_forms.h"
#include "softgpu/driver/entry.h"
#include "softgpu/driver/memory/memory.h"
#include "softgpu/driver/memory/transfer.h"
#include "softgpu/driver/work/submit.h"

namespace softgpu::driver {
namespace {

// A larger copy from pageable memory is not staged, and so makes its caller wait.
constexpr uint64_t kStagingBytes = 64 << 10;

CopyEnd anywhere(CUdeviceptr address) { return {CU_MEMORYTYPE_UNIFIED, address}; }
CopyEnd device(CUdeviceptr address) { return {CU_MEMORYTYPE_DEVICE, address}; }
CopyEnd host(const void* pointer) { return {CU_MEMORYTYPE_HOST, reinterpret_cast<uint64_t>(pointer)}; }
CopyEnd array(CUarray handle, size_t x) {
  return {CU_MEMORYTYPE_ARRAY, reinterpret_cast<uint64_t>(handle), x};
}

CopyEnd peer(CUdeviceptr address, CUcontext context) {
  context_or_current(context);
  return device(address);
}

CUDA_MEMCPY3D in_3d(const CUDA_MEMCPY2D& what) {
  return copy_between(target_of(what), source_of(what), what.WidthInBytes, what.Height);
}

CUDA_MEMCPY3D in_3d(const CUDA_MEMCPY3D_PEER& what) {
  return copy_between(target_of(what), source_of(what), what.WidthInBytes, what.Height, what.Depth);
}

bool can_stage(const Transfer& transfer) {
  return transfer.from.place == Place::kPageable && transfer.to.place == Place::kDevice &&
         transfer.bytes() <= kStagingBytes;
}

// Managed memory counts as the device's, but the host may look at it as soon as a blocking copy returns.
bool stays_on_device(const Rows& rows) {
  return rows.place == Place::kDevice && find_allocation(rows.address)->storage;
}

void copy(const CUDA_MEMCPY3D& what) {
  const auto stream = uncaptured_stream(nullptr);
  const auto command = std::make_shared<CopyCommand>(what);
  const Transfer& transfer = command->transfer;
  if (transfer.bytes() == 0) return;
  const bool returns_early =
      stays_on_device(transfer.to) && (can_stage(transfer) || stays_on_device(transfer.from));
  if (can_stage(transfer)) {
    synchronize(*stream);
    command->stage();
  }
  submit(*stream, command);
  if (!returns_early) synchronize(*stream);
}

void copy_async(const CUDA_MEMCPY3D& what, CUstream handle) {
  const auto stream = stream_for_work(handle);
  const auto command = std::make_shared<CopyCommand>(what);
  const Transfer& transfer = command->transfer;
  if (transfer.bytes() == 0) return;
  if (stream->capture) return submit(*stream, command);
  if (can_stage(transfer)) command->stage();
  submit(*stream, command);
  const bool pageable = transfer.from.place == Place::kPageable || transfer.to.place == Place::kPageable;
  const bool within_host = transfer.from.place != Place::kDevice && transfer.to.place != Place::kDevice;
  if ((pageable && !transfer.staged) || within_host) synchronize(*stream);
}

}  // namespace

SOFTGPU_STREAM_CALL(cuMemcpy, _ptds, 4000, CUdeviceptr to, CUdeviceptr from, size_t size) {
  copy(copy_between(anywhere(to), anywhere(from), size));
}

SOFTGPU_STREAM_CALL(cuMemcpyAsync, _ptsz, 4000, CUdeviceptr to, CUdeviceptr from, size_t size,
                    CUstream stream) {
  copy_async(copy_between(anywhere(to), anywhere(from), size), stream);
}

SOFTGPU_STREAM_CALL(cuMemcpyHtoD_v2, _ptds, 3020, CUdeviceptr to, const void* from, size_t size) {
  copy(copy_between(device(to), host(from), size));
}

SOFTGPU_STREAM_CALL(cuMemcpyHtoDAsync_v2, _ptsz, 3020, CUdeviceptr to, const void* from, size_t size,
                    CUstream stream) {
  copy_async(copy_between(device(to), host(from), size), stream);
}

SOFTGPU_STREAM_CALL(cuMemcpyDtoH_v2, _ptds, 3020, void* to, CUdeviceptr from, size_t size) {
  copy(copy_between(host(to), device(from), size));
}

SOFTGPU_STREAM_CALL(cuMemcpyDtoHAsync_v2, _ptsz, 3020, void* to, CUdeviceptr from, size_t size,
                    CUstream stream) {
  copy_async(copy_between(host(to), device(from), size), stream);
}

SOFTGPU_STREAM_CALL(cuMemcpyDtoD_v2, _ptds, 3020, CUdeviceptr to, CUdeviceptr from, size_t size) {
  copy(copy_between(device(to), device(from), size));
}

SOFTGPU_STREAM_CALL(cuMemcpyDtoDAsync_v2, _ptsz, 3020, CUdeviceptr to, CUdeviceptr from, size_t size,
                    CUstream stream) {
  copy_async(copy_between(device(to), device(from), size), stream);
}

SOFTGPU_STREAM_CALL(cuMemcpyPeer, _ptds, 4000, CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                    CUcontext from_context, size_t size) {
  copy(copy_between(peer(to, to_context), peer(from, from_context), size));
}

SOFTGPU_STREAM_CALL(cuMemcpyPeerAsync, _ptsz, 4000, CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                    CUcontext from_context, size_t size, CUstream stream) {
  copy_async(copy_between(peer(to, to_context), peer(from, from_context), size), stream);
}

SOFTGPU_STREAM_CALL(cuMemcpyHtoA_v2, _ptds, 3020, CUarray to, size_t offset, const void* from, size_t size) {
  copy(copy_between(array(to, offset), host(from), size));
}

SOFTGPU_STREAM_CALL(cuMemcpyHtoAAsync_v2, _ptsz, 3020, CUarray to, size_t offset, const void* from,
                    size_t size, CUstream stream) {
  copy_async(copy_between(array(to, offset), host(from), size), stream);
}

SOFTGPU_STREAM_CALL(cuMemcpyAtoH_v2, _ptds, 3020, void* to, CUarray from, size_t offset, size_t size) {
  copy(copy_between(host(to), array(from, offset), size));
}

SOFTGPU_STREAM_CALL(cuMemcpyAtoHAsync_v2, _ptsz, 3020, void* to, CUarray from, size_t offset, size_t size,
                    CUstream stream) {
  copy_async(copy_between(host(to), array(from, offset), size), stream);
}

SOFTGPU_STREAM_CALL(cuMemcpyDtoA_v2, _ptds, 3020, CUarray to, size_t offset, CUdeviceptr from, size_t size) {
  copy(copy_between(array(to, offset), device(from), size));
}

SOFTGPU_STREAM_CALL(cuMemcpyAtoD_v2, _ptds, 3020, CUdeviceptr to, CUarray from, size_t offset, size_t size) {
  copy(copy_between(device(to), array(from, offset), size));
}

SOFTGPU_STREAM_CALL(cuMemcpyAtoA_v2, _ptds, 3020, CUarray to, size_t to_offset, CUarray from,
                    size_t from_offset, size_t size) {
  copy(copy_between(array(to, to_offset), array(from, from_offset), size));
}

SOFTGPU_STREAM_CALL(cuMemcpy2D_v2, _ptds, 3020, const CUDA_MEMCPY2D* what) { copy(in_3d(given(what))); }

SOFTGPU_STREAM_CALL(cuMemcpy2DAsync_v2, _ptsz, 3020, const CUDA_MEMCPY2D* what, CUstream stream) {
  copy_async(in_3d(given(what)), stream);
}

SOFTGPU_STREAM_CALL(cuMemcpy3D_v2, _ptds, 3020, const CUDA_MEMCPY3D* what) { copy(given(what)); }

SOFTGPU_STREAM_CALL(cuMemcpy3DAsync_v2, _ptsz, 3020, const CUDA_MEMCPY3D* what, CUstream stream) {
  copy_async(given(what), stream);
}

SOFTGPU_STREAM_CALL(cuMemcpy3DPeer, _ptds, 4000, const CUDA_MEMCPY3D_PEER* what) { copy(in_3d(given(what))); }

SOFTGPU_STREAM_CALL(cuMemcpy3DPeerAsync, _ptsz, 4000, const CUDA_MEMCPY3D_PEER* what, CUstream stream) {
  copy_async(in_3d(given(what)), stream);
}

SOFTGPU_STREAM_CALL(cuMemcpy2DUnaligned_v2, _ptds, 3020, const CUDA_MEMCPY2D* what) {
  copy(in_3d(given(what)));
}

}  // namespace softgpu::driver
