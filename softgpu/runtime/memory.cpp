// Allocations, and questions about them.
#include <bit>
#include <iterator>

#include "softgpu/runtime/registry.h"

namespace softgpu::runtime {
namespace {

// A 3-D memset is a 2-D one for each plane.
template <class FillPlane>
void for_each_plane(const cudaPitchedPtr& rows, const cudaExtent& extent, FillPlane fill_plane) {
  use_context();
  for (size_t z = 0; z < extent.depth; ++z)
    fill_plane(static_cast<char*>(rows.ptr) + z * rows.pitch * rows.ysize);
}

}  // namespace

SOFTGPU_CALL(cudaMalloc, void** pointer, size_t size) {
  use_context();
  given(pointer) = nullptr;
  if (size != 0) DRIVER(cuMemAlloc, 3020)(pointer, size);
}

SOFTGPU_CALL(cudaMallocManaged, void** pointer, size_t size, unsigned flags) {
  use_context();
  given(pointer) = nullptr;
  if (size != 0) DRIVER(cuMemAllocManaged, 6000)(pointer, size, flags);
}

SOFTGPU_CALL(cudaMallocPitch, void** pointer, size_t* pitch, size_t width, size_t height) {
  use_context();
  given(pointer) = nullptr;
  given(pitch) = 0;
  if (width != 0 && height != 0) DRIVER(cuMemAllocPitch, 3020)(pointer, pitch, width, height, sizeof(int));
}

SOFTGPU_CALL(cudaMalloc3D, cudaPitchedPtr* rows, cudaExtent extent) {
  given(rows) = {nullptr, 0, extent.width, extent.height};
  body_cudaMallocPitch(&rows->ptr, &rows->pitch, extent.width, extent.height * extent.depth);
}

SOFTGPU_STREAM_CALL(cudaMemset3D, _ptds, cudaPitchedPtr rows, int value, cudaExtent extent) {
  for_each_plane(rows, extent, [&](char* plane) {
    DRIVER(cuMemsetD2D8, 3020)(plane, rows.pitch, value, extent.width, extent.height);
  });
}

SOFTGPU_STREAM_CALL(cudaMemset3DAsync, _ptsz, cudaPitchedPtr rows, int value, cudaExtent extent,
                    cudaStream_t stream) {
  for_each_plane(rows, extent, [&](char* plane) {
    DRIVER(cuMemsetD2D8Async, 3020)(plane, rows.pitch, value, extent.width, extent.height, stream);
  });
}

SOFTGPU_CALL(cudaGetSymbolAddress, void** address, const void* variable) {
  given(address) = symbol_for(variable).address;
}
SOFTGPU_CALL(cudaGetSymbolSize, size_t* size, const void* variable) {
  given(size) = symbol_for(variable).size;
}

SOFTGPU_CALL(cudaPointerGetAttributes, cudaPointerAttributes* attributes, const void* pointer) {
  use_context();
  unsigned managed = 0;
  CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                 CU_POINTER_ATTRIBUTE_DEVICE_POINTER, CU_POINTER_ATTRIBUTE_HOST_POINTER,
                                 CU_POINTER_ATTRIBUTE_IS_MANAGED};
  void* values[] = {&given(attributes).type, &attributes->device, &attributes->devicePointer,
                    &attributes->hostPointer, &managed};
  DRIVER(cuPointerGetAttributes, 7000)(std::size(names), names, values, pointer);
  if (managed != 0) attributes->type = cudaMemoryTypeManaged;
}

SOFTGPU_CALL(cudaIpcOpenMemHandle, void** pointer, cudaIpcMemHandle_t handle, unsigned flags) {
  use_context();
  DRIVER(cuIpcOpenMemHandle, 11000)(pointer, std::bit_cast<CUipcMemHandle>(handle), flags);
}

SOFTGPU_CALL(cudaIpcOpenEventHandle, cudaEvent_t* event, cudaIpcEventHandle_t handle) {
  use_context();
  DRIVER(cuIpcOpenEventHandle, 4010)(event, std::bit_cast<CUipcEventHandle>(handle));
}

}  // namespace softgpu::runtime
