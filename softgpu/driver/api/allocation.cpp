// Device, pinned, registered and managed memory.
#include <sys/mman.h>

#include "softgpu/driver/core/controls.h"
#include "softgpu/driver/entry.h"
#include "softgpu/driver/memory/memory.h"
#include "softgpu/driver/work/capture.h"
#include "softgpu/driver/work/submit.h"

namespace softgpu::driver {
namespace {

Allocation& allocate(size_t size, MemoryKind kind) {
  const auto context = current_context();
  require(size > 0);
  prepare_to_allocate(*context);
  return kind == MemoryKind::kDevice ? allocate_on_device(*context, size)
                                     : allocate_on_host(*context, size, kind);
}

// Whether the program's own allocation of that kind starts at `base`.
bool starts_at(uint64_t base, MemoryKind kind) {
  const Allocation* allocation = find_allocation(base);
  return allocation != nullptr && allocation->base == base && allocation->kind == kind &&
         !allocation->purpose;
}

// Waits for the caller's context and for the owner's.
void free_allocation(uint64_t base) {
  Context* owner = allocation_holding(base).owner;
  const std::shared_ptr<Context> other = owner != nullptr ? owner->shared_from_this() : nullptr;
  const auto context = current_context();
  prepare_to_free(*context);
  if (other && other != context) synchronize(*other);
  remove_allocation(base);
}

const Allocation& pinned_at(const void* pointer) {
  current_context();
  const Allocation& allocation = allocation_holding(reinterpret_cast<uint64_t>(pointer));
  require(allocation.is_pinned());
  return allocation;
}

void check_managed(CUdeviceptr address, size_t size) {
  require(allocation_holding(address).kind == MemoryKind::kManaged && is_allocated(address, size));
}

}  // namespace

SOFTGPU_CALL(cuMemGetInfo_v2, 3020, size_t* free, size_t* total) {
  const Device& device = *current_context()->device;
  const uint64_t room = controls().machine.room_on(device.uuid);
  offer(free, room - std::min(room, device.used_bytes));
  offer(total, controls().machine.memory);
}

SOFTGPU_CALL(cuMemAlloc_v2, 3020, CUdeviceptr* address, size_t size) {
  require(address);
  *address = allocate(size, MemoryKind::kDevice).base;
}

SOFTGPU_CALL(cuMemAllocPitch_v2, 3020, CUdeviceptr* address, size_t* pitch, size_t width, size_t height,
             unsigned element_bytes) {
  require(element_bytes == 4 || element_bytes == 8 || element_bytes == 16);
  given(pitch) = round_up(width, kAllocationAlignment);
  size_t size = 0;
  require(!__builtin_mul_overflow(*pitch, height, &size), CUDA_ERROR_OUT_OF_MEMORY);
  body_cuMemAlloc_v2(address, size);
}

SOFTGPU_CALL(cuMemAllocManaged, 6000, CUdeviceptr* address, size_t size, unsigned flags) {
  require(address != nullptr && (flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST));
  *address = allocate(size, MemoryKind::kManaged).base;
}

SOFTGPU_CALL(cuMemFree_v2, 3020, CUdeviceptr address) {
  current_context();
  if (address == 0) return;
  require(starts_at(address, MemoryKind::kDevice) || starts_at(address, MemoryKind::kManaged) ||
          starts_at(address, MemoryKind::kPooled));
  if (allocation_holding(address).owned_by_graph) {
    prepare_to_free(*current_context());
    return set_live(address, false);
  }
  free_allocation(address);
}

SOFTGPU_CALL(cuMemHostAlloc, 2020, void** pointer, size_t size, unsigned flags) {
  require(flags <= (CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED));
  given(pointer) = nullptr;
  if (size == 0) return;
  Allocation& allocation = allocate(size, MemoryKind::kPinned);
  allocation.flags = flags | CU_MEMHOSTALLOC_DEVICEMAP;
  *pointer = allocation.bytes();
}

SOFTGPU_CALL(cuMemAllocHost_v2, 3020, void** pointer, size_t size) { body_cuMemHostAlloc(pointer, size, 0); }

SOFTGPU_CALL(cuMemFreeHost, 2000, void* pointer) {
  if (pointer == nullptr) return;
  require(starts_at(reinterpret_cast<uint64_t>(pointer), MemoryKind::kPinned));
  free_allocation(reinterpret_cast<uint64_t>(pointer));
}

SOFTGPU_CALL(cuMemHostRegister_v2, 6050, void* pointer, size_t size, unsigned flags) {
  const auto context = current_context();
  const auto base = reinterpret_cast<uint64_t>(pointer);
  const uint64_t lead = base % kPageBytes;
  require(size > 0 && msync(static_cast<char*>(pointer) - lead, size + lead, MS_ASYNC) == 0);
  prepare_to_allocate(*context);
  require(!overlaps_allocation(base, size), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
  const Allocation& allocation = add_allocation({.base = base,
                                                 .size = size,
                                                 .kind = MemoryKind::kRegistered,
                                                 .device = context->device,
                                                 .owner = context.get(),
                                                 .flags = flags});
  advise_whole_pages(allocation.bytes(), size, MADV_DONTFORK);
}

SOFTGPU_CALL(cuMemHostUnregister, 4000, void* pointer) {
  require(starts_at(reinterpret_cast<uint64_t>(pointer), MemoryKind::kRegistered),
          CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
  free_allocation(reinterpret_cast<uint64_t>(pointer));
}

SOFTGPU_CALL(cuMemHostGetDevicePointer_v2, 3020, CUdeviceptr* address, void* pointer, unsigned flags) {
  require(flags == 0);
  pinned_at(pointer);
  given(address) = reinterpret_cast<CUdeviceptr>(pointer);
}

SOFTGPU_CALL(cuMemHostGetFlags, 2030, unsigned* flags, void* pointer) {
  given(flags) = pinned_at(pointer).flags;
}

// Managed memory never moves, so advice about it is only checked.

SOFTGPU_CALL(cuMemAdvise_v2, 12020, CUdeviceptr address, size_t size, CUmem_advise, CUmemLocation) {
  check_managed(address, size);
}

SOFTGPU_CALL(cuMemAdvise, 8000, CUdeviceptr address, size_t size, CUmem_advise, CUdevice) {
  check_managed(address, size);
}

SOFTGPU_STREAM_CALL(cuMemPrefetchAsync, _ptsz, 8000, CUdeviceptr address, size_t size, CUdevice,
                    CUstream stream) {
  check_managed(address, size);
  enqueue(*uncaptured_stream(stream), action(nullptr));
}

SOFTGPU_STREAM_CALL(cuMemPrefetchAsync_v2, _ptsz, 12020, CUdeviceptr address, size_t size,
                    CUmemLocation location, unsigned, CUstream stream) {
  body_cuMemPrefetchAsync(address, size, location.id, stream);
}

SOFTGPU_STREAM_CALL(cuStreamAttachMemAsync, _ptsz, 6000, CUstream stream, CUdeviceptr address, size_t size,
                    unsigned) {
  body_cuMemPrefetchAsync(address, size, 0, stream);
}

}  // namespace softgpu::driver
