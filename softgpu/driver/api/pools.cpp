// Stream-ordered allocation.
#include <cstring>

#include "softgpu/driver/entry.h"
#include "softgpu/driver/memory/pool.h"
#include "softgpu/driver/work/submit.h"

namespace softgpu::driver {
namespace {

const std::shared_ptr<Pool>& current_pool(Device& device) {
  return device.current_pool ? device.current_pool : default_pool(device);
}

std::shared_ptr<Pool> pool_at(CUmemoryPool handle) { return lookup<Pool>(handle, CUDA_ERROR_INVALID_VALUE); }

size_t size_of(CUmemPool_attribute attribute) {
  return attribute < CU_MEMPOOL_ATTR_RELEASE_THRESHOLD ? sizeof(int) : sizeof(cuuint64_t);
}

// A pool holds nothing back, so what it reserves is what is in use.
uint64_t& attribute_of(Pool& pool, CUmemPool_attribute attribute) {
  require(attribute >= CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES &&
          attribute <= CU_MEMPOOL_ATTR_USED_MEM_HIGH);
  if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT) attribute = CU_MEMPOOL_ATTR_USED_MEM_CURRENT;
  if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH) attribute = CU_MEMPOOL_ATTR_USED_MEM_HIGH;
  return pool.attributes[attribute];
}

}  // namespace

SOFTGPU_STREAM_CALL(cuMemAllocFromPoolAsync, _ptsz, 11020, CUdeviceptr* address, size_t size,
                    CUmemoryPool pool, CUstream handle) {
  const auto stream = stream_for_work(handle);
  given(address) = 0;
  if (size == 0) return;
  if (pool_at(pool)->managed) {
    require(stream->capture == nullptr, CUDA_ERROR_NOT_SUPPORTED);
    *address = allocate_on_host(*stream->context, size, MemoryKind::kManaged).base;
    return;
  }
  const auto command = std::make_shared<AllocateCommand>(pool_at(pool), size, stream->capture != nullptr);
  *address = command->base;
  submit(*stream, command);
}

SOFTGPU_STREAM_CALL(cuMemAllocAsync, _ptsz, 11020, CUdeviceptr* address, size_t size, CUstream stream) {
  body_cuMemAllocFromPoolAsync(address, size, handle_of(current_pool(*stream_at(stream)->context->device)),
                               stream);
}

SOFTGPU_STREAM_CALL(cuMemFreeAsync, _ptsz, 11020, CUdeviceptr address, CUstream handle) {
  const auto stream = stream_for_work(handle);
  if (address != 0) submit(*stream, std::make_shared<FreeCommand>(address, stream->capture != nullptr));
}

SOFTGPU_CALL(cuDeviceGetDefaultMemPool, 11020, CUmemoryPool* pool, CUdevice device) {
  given(pool) = handle_of(default_pool(device_at(device)));
}

SOFTGPU_CALL(cuDeviceGetMemPool, 11020, CUmemoryPool* pool, CUdevice device) {
  given(pool) = handle_of(current_pool(device_at(device)));
}

SOFTGPU_CALL(cuDeviceSetMemPool, 11020, CUdevice device, CUmemoryPool pool) {
  require(pool_at(pool)->device == &device_at(device));
  device_at(device).current_pool = pool_at(pool);
}

SOFTGPU_CALL(cuMemPoolCreate, 11020, CUmemoryPool* pool, const CUmemPoolProps* properties) {
  const bool managed = given(properties).allocType == CU_MEM_ALLOCATION_TYPE_MANAGED;
  require(pool != nullptr && (managed || properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED));
  require(properties->handleTypes == CU_MEM_HANDLE_TYPE_NONE, CUDA_ERROR_NOT_SUPPORTED);
  const std::shared_ptr<Pool> made = make_pool(device_at(properties->location));
  made->managed = managed;
  *pool = handle_of(made);
}

SOFTGPU_CALL(cuMemPoolDestroy, 11020, CUmemoryPool handle) {
  const auto pool = pool_at(handle);
  require(pool != pool->device->default_pool);
  if (pool == pool->device->current_pool) pool->device->current_pool.reset();
  withdraw(*pool);
}

SOFTGPU_CALL(cuMemPoolTrimTo, 11020, CUmemoryPool pool, size_t) { pool_at(pool)->slab.reset(); }

SOFTGPU_CALL(cuMemPoolGetAttribute, 11020, CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  require(value);
  std::memcpy(value, &attribute_of(*pool_at(pool), attribute), size_of(attribute));
}

SOFTGPU_CALL(cuMemPoolSetAttribute, 11020, CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  require(value != nullptr && attribute != CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT &&
          attribute != CU_MEMPOOL_ATTR_USED_MEM_CURRENT);
  std::memcpy(&attribute_of(*pool_at(pool), attribute), value, size_of(attribute));
}

SOFTGPU_CALL(cuMemPoolSetAccess, 11020, CUmemoryPool pool, const CUmemAccessDesc* descriptions,
             size_t count) {
  set_access(pool_at(pool)->access, descriptions, count);
}

SOFTGPU_CALL(cuMemPoolGetAccess, 11020, CUmemAccess_flags* flags, CUmemoryPool pool,
             CUmemLocation* location) {
  given(flags) = access_in(pool_at(pool)->access, device_at(given(location)).ordinal);
}

}  // namespace softgpu::driver
