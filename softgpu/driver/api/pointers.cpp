// Questions about addresses.
#include "softgpu/driver/entry.h"
#include "softgpu/driver/memory/memory.h"

namespace softgpu::driver {
namespace {

constexpr int kNoDevice = -2;

template <class T, class Value>
void store(void* result, Value value) {
  given(static_cast<T*>(result)) = static_cast<T>(value);
}

// An allocation without a device stands for memory that CUDA does not know.
void get_attribute(void* result, CUpointer_attribute attribute, const Allocation& allocation,
                   uint64_t address) {
  const bool known = allocation.device != nullptr;
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT: return store<CUcontext>(result, Handle(allocation.owner));
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return store<unsigned>(result, !known                   ? 0
                                     : allocation.is_pinned() ? CU_MEMORYTYPE_HOST
                                                              : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: return store<uint64_t>(result, known ? address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER: return store<uint64_t>(result, allocation.storage ? 0 : address);
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS: return store<unsigned>(result, allocation.sync_memops);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID: return store<uint64_t>(result, allocation.id);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return store<unsigned>(result, allocation.kind == MemoryKind::kManaged);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return store<int>(result, known ? allocation.device->ordinal : kNoDevice);
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
      return store<bool>(result, known && allocation.kind == MemoryKind::kDevice);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return store<uint64_t>(result, allocation.base);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return store<uint64_t>(result, allocation.size);
    case CU_POINTER_ATTRIBUTE_MAPPED: return store<bool>(result, known);
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
      return store<unsigned>(result,
                             allocation.physical ? allocation.physical->properties.requestedHandleTypes : 0);
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE: return store<bool>(result, false);
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
      return store<unsigned>(result, known ? allocation.access_from(*current_context()) : 0);
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE: return store<CUmemoryPool>(result, handle_of(allocation.pool));
    default: refuse(CUDA_ERROR_NOT_SUPPORTED);
  }
}

}  // namespace

SOFTGPU_CALL(cuPointerGetAttribute, 4000, void* result, CUpointer_attribute attribute, CUdeviceptr address) {
  const Allocation& allocation = allocation_holding(address);
  require(attribute != CU_POINTER_ATTRIBUTE_HOST_POINTER || !allocation.storage);
  get_attribute(result, attribute, allocation, address);
}

SOFTGPU_CALL(cuPointerGetAttributes, 7000, unsigned count, CUpointer_attribute* attributes, void** results,
             CUdeviceptr address) {
  require(attributes != nullptr && results != nullptr);
  const Allocation unknown;
  const Allocation* found = find_allocation(address);
  for (unsigned index = 0; index < count; ++index) {
    get_attribute(results[index], attributes[index], found != nullptr ? *found : unknown, address);
  }
}

SOFTGPU_CALL(cuPointerSetAttribute, 6000, const void* value, CUpointer_attribute attribute,
             CUdeviceptr address) {
  require(attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS);
  allocation_holding(address).sync_memops = given(static_cast<const unsigned*>(value)) != 0;
}

SOFTGPU_CALL(cuMemGetAddressRange_v2, 3020, CUdeviceptr* base, size_t* size, CUdeviceptr address) {
  current_context();
  const Allocation* allocation = find_allocation(address);
  require(allocation, CUDA_ERROR_NOT_FOUND);
  offer(base, allocation->base);
  offer(size, allocation->size);
}

}  // namespace softgpu::driver
