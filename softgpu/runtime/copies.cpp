#include "softgpu/runtime/copies.h"

#include <algorithm>
#include <optional>

#include "softgpu/common/copy_forms.h"
#include "softgpu/runtime/context.h"
#include "softgpu/runtime/registry.h"
#include "softgpu/runtime/textures.h"

namespace softgpu::runtime {
namespace {

// The stream of an asynchronous copy.
using Async = std::optional<cudaStream_t>;

void check_kind(cudaMemcpyKind kind) { require(kind <= cudaMemcpyDefault, cudaErrorInvalidMemcpyDirection); }

// Addresses are unified, so the driver can tell the host's from the device's.
CopyEnd rows_at(const void* pointer, size_t pitch = 0) {
  return {.type = CU_MEMORYTYPE_UNIFIED, .address = reinterpret_cast<uint64_t>(pointer), .pitch = pitch};
}

CopyEnd array_at(cudaArray_const_t array, size_t x, size_t y, size_t z = 0) {
  return {CU_MEMORYTYPE_ARRAY, reinterpret_cast<uint64_t>(array), x, y, z};
}

size_t element_bytes(cudaArray_const_t array) {
  if (array == nullptr) return 1;
  const cudaChannelFormatDesc channels = channels_of(array);
  return (channels.x + channels.y + channels.z + channels.w) / 8;
}

CopyEnd end_of(cudaArray_const_t array, const cudaPitchedPtr& rows, const cudaPos& at) {
  require((array == nullptr) != (rows.ptr == nullptr));
  if (array != nullptr) return array_at(array, at.x * element_bytes(array), at.y, at.z);
  return {
      CU_MEMORYTYPE_UNIFIED, reinterpret_cast<uint64_t>(rows.ptr), at.x, at.y, at.z, rows.pitch, rows.ysize};
}

template <class Parameters>
CUDA_MEMCPY3D describe_3d(const Parameters& what) {
  const size_t width =
      what.extent.width * element_bytes(what.srcArray != nullptr ? what.srcArray : what.dstArray);
  return copy_between(end_of(what.dstArray, what.dstPtr, what.dstPos),
                      end_of(what.srcArray, what.srcPtr, what.srcPos), width, what.extent.height,
                      what.extent.depth);
}

void copy_3d(const CUDA_MEMCPY3D& what, Async stream = {}) {
  use_context();
  stream ? DRIVER(cuMemcpy3DAsync, 3020)(&what, *stream) : DRIVER(cuMemcpy3D, 3020)(&what);
}

void copy_2d(const CopyEnd& to, const CopyEnd& from, size_t width, size_t height, cudaMemcpyKind kind,
             Async stream = {}) {
  use_context();
  check_kind(kind);
  for (const CopyEnd& end : {to, from})
    require(end.type == CU_MEMORYTYPE_ARRAY || end.pitch >= width, cudaErrorInvalidPitchValue);
  const CUDA_MEMCPY3D deep = copy_between(to, from, width, height);
  const CUDA_MEMCPY2D flat{from.x,        from.y,   from.type, deep.srcHost, deep.srcDevice, deep.srcArray,
                           from.pitch,    to.x,     to.y,      to.type,      deep.dstHost,   deep.dstDevice,
                           deep.dstArray, to.pitch, width,     height};
  stream ? DRIVER(cuMemcpy2DAsync, 3020)(&flat, *stream) : DRIVER(cuMemcpy2DUnaligned, 3020)(&flat);
}

// The old calls treat an array as one run of bytes. `copy_row` gets x, y, the offset in the run, and a size.
template <class CopyRow>
void for_each_row(cudaArray_const_t array, size_t x, size_t y, size_t size, CopyRow copy_row) {
  use_context();
  const size_t width = shape_of(array).Width * element_bytes(array);
  require(x < width);
  for (size_t done = 0; done < size; x = 0, ++y) {
    const size_t part = std::min(width - x, size - done);
    copy_row(x, y, done, part);
    done += part;
  }
}

}  // namespace

CUDA_MEMCPY3D describe_copy(void* to, const void* from, size_t size, cudaMemcpyKind kind) {
  check_kind(kind);
  return copy_between(rows_at(to), rows_at(from), size);
}

CUDA_MEMCPY3D describe_copy(const cudaMemcpy3DParms& what) {
  check_kind(what.kind);
  return describe_3d(what);
}

char* in_symbol(const void* variable, size_t offset, size_t size) {
  const Symbol symbol = symbol_for(variable);
  require(offset <= symbol.size && size <= symbol.size - offset);
  return symbol.address + offset;
}

SOFTGPU_STREAM_CALL(cudaMemcpy, _ptds, void* to, const void* from, size_t size, cudaMemcpyKind kind) {
  use_context();
  check_kind(kind);
  switch (kind) {
    case cudaMemcpyHostToDevice: return DRIVER(cuMemcpyHtoD, 3020)(to, from, size);
    case cudaMemcpyDeviceToHost: return DRIVER(cuMemcpyDtoH, 3020)(to, from, size);
    case cudaMemcpyDeviceToDevice: return DRIVER(cuMemcpyDtoD, 3020)(to, from, size);
    default: return DRIVER(cuMemcpy, 4000)(to, from, size);
  }
}

SOFTGPU_STREAM_CALL(cudaMemcpyAsync, _ptsz, void* to, const void* from, size_t size, cudaMemcpyKind kind,
                    cudaStream_t stream) {
  use_context();
  check_kind(kind);
  switch (kind) {
    case cudaMemcpyHostToDevice: return DRIVER(cuMemcpyHtoDAsync, 3020)(to, from, size, stream);
    case cudaMemcpyDeviceToHost: return DRIVER(cuMemcpyDtoHAsync, 3020)(to, from, size, stream);
    case cudaMemcpyDeviceToDevice: return DRIVER(cuMemcpyDtoDAsync, 3020)(to, from, size, stream);
    default: return DRIVER(cuMemcpyAsync, 4000)(to, from, size, stream);
  }
}

SOFTGPU_CALL(cudaMemcpyPeer, void* to, int to_device, const void* from, int from_device, size_t size) {
  use_context();
  DRIVER(cuMemcpyPeer, 4000)(to, primary_context(to_device), from, primary_context(from_device), size);
}

SOFTGPU_CALL(cudaMemcpyPeerAsync, void* to, int to_device, const void* from, int from_device, size_t size,
             cudaStream_t stream) {
  use_context();
  DRIVER(cuMemcpyPeerAsync, 4000)(to, primary_context(to_device), from, primary_context(from_device), size,
                                  stream);
}

SOFTGPU_STREAM_CALL(cudaMemcpyToSymbol, _ptds, const void* to, const void* from, size_t size, size_t offset,
                    cudaMemcpyKind kind) {
  body_cudaMemcpy(in_symbol(to, offset, size), from, size, kind);
}

SOFTGPU_STREAM_CALL(cudaMemcpyToSymbolAsync, _ptsz, const void* to, const void* from, size_t size,
                    size_t offset, cudaMemcpyKind kind, cudaStream_t stream) {
  body_cudaMemcpyAsync(in_symbol(to, offset, size), from, size, kind, stream);
}

SOFTGPU_STREAM_CALL(cudaMemcpyFromSymbol, _ptds, void* to, const void* from, size_t size, size_t offset,
                    cudaMemcpyKind kind) {
  body_cudaMemcpy(to, in_symbol(from, offset, size), size, kind);
}

SOFTGPU_STREAM_CALL(cudaMemcpyFromSymbolAsync, _ptsz, void* to, const void* from, size_t size, size_t offset,
                    cudaMemcpyKind kind, cudaStream_t stream) {
  body_cudaMemcpyAsync(to, in_symbol(from, offset, size), size, kind, stream);
}

SOFTGPU_STREAM_CALL(cudaMemcpy2D, _ptds, void* to, size_t to_pitch, const void* from, size_t from_pitch,
                    size_t width, size_t height, cudaMemcpyKind kind) {
  copy_2d(rows_at(to, to_pitch), rows_at(from, from_pitch), width, height, kind);
}

SOFTGPU_STREAM_CALL(cudaMemcpy2DAsync, _ptsz, void* to, size_t to_pitch, const void* from, size_t from_pitch,
                    size_t width, size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
  copy_2d(rows_at(to, to_pitch), rows_at(from, from_pitch), width, height, kind, stream);
}

SOFTGPU_STREAM_CALL(cudaMemcpy2DToArray, _ptds, cudaArray_t to, size_t x, size_t y, const void* from,
                    size_t pitch, size_t width, size_t height, cudaMemcpyKind kind) {
  copy_2d(array_at(to, x, y), rows_at(from, pitch), width, height, kind);
}

SOFTGPU_STREAM_CALL(cudaMemcpy2DToArrayAsync, _ptsz, cudaArray_t to, size_t x, size_t y, const void* from,
                    size_t pitch, size_t width, size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
  copy_2d(array_at(to, x, y), rows_at(from, pitch), width, height, kind, stream);
}

SOFTGPU_STREAM_CALL(cudaMemcpy2DFromArray, _ptds, void* to, size_t pitch, cudaArray_const_t from, size_t x,
                    size_t y, size_t width, size_t height, cudaMemcpyKind kind) {
  copy_2d(rows_at(to, pitch), array_at(from, x, y), width, height, kind);
}

SOFTGPU_STREAM_CALL(cudaMemcpy2DFromArrayAsync, _ptsz, void* to, size_t pitch, cudaArray_const_t from,
                    size_t x, size_t y, size_t width, size_t height, cudaMemcpyKind kind,
                    cudaStream_t stream) {
  copy_2d(rows_at(to, pitch), array_at(from, x, y), width, height, kind, stream);
}

SOFTGPU_STREAM_CALL(cudaMemcpy2DArrayToArray, _ptds, cudaArray_t to, size_t to_x, size_t to_y,
                    cudaArray_const_t from, size_t from_x, size_t from_y, size_t width, size_t height,
                    cudaMemcpyKind kind) {
  copy_2d(array_at(to, to_x, to_y), array_at(from, from_x, from_y), width, height, kind);
}

SOFTGPU_STREAM_CALL(cudaMemcpyToArray, _ptds, cudaArray_t to, size_t first_x, size_t first_y,
                    const void* from, size_t size, cudaMemcpyKind kind) {
  for_each_row(to, first_x, first_y, size, [&](size_t x, size_t y, size_t offset, size_t part) {
    copy_2d(array_at(to, x, y), rows_at(static_cast<const char*>(from) + offset, part), part, 1, kind);
  });
}

SOFTGPU_STREAM_CALL(cudaMemcpyFromArray, _ptds, void* to, cudaArray_const_t from, size_t first_x,
                    size_t first_y, size_t size, cudaMemcpyKind kind) {
  for_each_row(from, first_x, first_y, size, [&](size_t x, size_t y, size_t offset, size_t part) {
    copy_2d(rows_at(static_cast<char*>(to) + offset, part), array_at(from, x, y), part, 1, kind);
  });
}

SOFTGPU_STREAM_CALL(cudaMemcpy3D, _ptds, const cudaMemcpy3DParms* what) {
  copy_3d(describe_copy(given(what)));
}

SOFTGPU_STREAM_CALL(cudaMemcpy3DAsync, _ptsz, const cudaMemcpy3DParms* what, cudaStream_t stream) {
  copy_3d(describe_copy(given(what)), stream);
}

SOFTGPU_STREAM_CALL(cudaMemcpy3DPeer, _ptds, const cudaMemcpy3DPeerParms* what) {
  copy_3d(describe_3d(given(what)));
}

SOFTGPU_STREAM_CALL(cudaMemcpy3DPeerAsync, _ptsz, const cudaMemcpy3DPeerParms* what, cudaStream_t stream) {
  copy_3d(describe_3d(given(what)), stream);
}

}  // namespace softgpu::runtime
