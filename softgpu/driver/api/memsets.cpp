// Memsets. Even the forms without a stream wait only if the host can see the memory.
#include "softgpu/driver/entry.h"
#include "softgpu/driver/memory/memory.h"
#include "softgpu/driver/memory/transfer.h"
#include "softgpu/driver/work/submit.h"

namespace softgpu::driver {
namespace {

void fill_async(const CUDA_MEMSET_NODE_PARAMS& what, CUstream handle) {
  const auto stream = stream_for_work(handle);
  const auto command = std::make_shared<FillCommand>(what);
  if (command->transfer.bytes() != 0) submit(*stream, command);
}

void fill(const CUDA_MEMSET_NODE_PARAMS& what) {
  const auto stream = uncaptured_stream(nullptr);
  fill_async(what, nullptr);
  const Allocation* target = find_allocation(what.dst);
  if (target != nullptr && !target->storage) synchronize(*stream);
}

}  // namespace

SOFTGPU_STREAM_CALL(cuMemsetD8_v2, _ptds, 3020, CUdeviceptr to, unsigned char value, size_t count) {
  fill({to, 0, value, sizeof value, count, 1});
}

SOFTGPU_STREAM_CALL(cuMemsetD8Async, _ptsz, 3020, CUdeviceptr to, unsigned char value, size_t count,
                    CUstream stream) {
  fill_async({to, 0, value, sizeof value, count, 1}, stream);
}

SOFTGPU_STREAM_CALL(cuMemsetD2D8_v2, _ptds, 3020, CUdeviceptr to, size_t pitch, unsigned char value,
                    size_t width, size_t height) {
  fill({to, pitch, value, sizeof value, width, height});
}

SOFTGPU_STREAM_CALL(cuMemsetD2D8Async, _ptsz, 3020, CUdeviceptr to, size_t pitch, unsigned char value,
                    size_t width, size_t height, CUstream stream) {
  fill_async({to, pitch, value, sizeof value, width, height}, stream);
}

SOFTGPU_STREAM_CALL(cuMemsetD16_v2, _ptds, 3020, CUdeviceptr to, unsigned short value, size_t count) {
  fill({to, 0, value, sizeof value, count, 1});
}

SOFTGPU_STREAM_CALL(cuMemsetD16Async, _ptsz, 3020, CUdeviceptr to, unsigned short value, size_t count,
                    CUstream stream) {
  fill_async({to, 0, value, sizeof value, count, 1}, stream);
}

SOFTGPU_STREAM_CALL(cuMemsetD2D16_v2, _ptds, 3020, CUdeviceptr to, size_t pitch, unsigned short value,
                    size_t width, size_t height) {
  fill({to, pitch, value, sizeof value, width, height});
}

SOFTGPU_STREAM_CALL(cuMemsetD2D16Async, _ptsz, 3020, CUdeviceptr to, size_t pitch, unsigned short value,
                    size_t width, size_t height, CUstream stream) {
  fill_async({to, pitch, value, sizeof value, width, height}, stream);
}

SOFTGPU_STREAM_CALL(cuMemsetD32_v2, _ptds, 3020, CUdeviceptr to, unsigned value, size_t count) {
  fill({to, 0, value, sizeof value, count, 1});
}

SOFTGPU_STREAM_CALL(cuMemsetD32Async, _ptsz, 3020, CUdeviceptr to, unsigned value, size_t count,
                    CUstream stream) {
  fill_async({to, 0, value, sizeof value, count, 1}, stream);
}

SOFTGPU_STREAM_CALL(cuMemsetD2D32_v2, _ptds, 3020, CUdeviceptr to, size_t pitch, unsigned value, size_t width,
                    size_t height) {
  fill({to, pitch, value, sizeof value, width, height});
}

SOFTGPU_STREAM_CALL(cuMemsetD2D32Async, _ptsz, 3020, CUdeviceptr to, size_t pitch, unsigned value,
                    size_t width, size_t height, CUstream stream) {
  fill_async({to, pitch, value, sizeof value, width, height}, stream);
}

}  // namespace softgpu::driver
