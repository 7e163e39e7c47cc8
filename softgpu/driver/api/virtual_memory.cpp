// Reserving addresses, making memory, and mapping the one to the other.
#include <sys/mman.h>

#include <vector>

#include "softgpu/driver/core/controls.h"
#include "softgpu/driver/entry.h"
#include "softgpu/driver/memory/memory.h"
#include "softgpu/driver/work/stream.h"

namespace softgpu::driver {
namespace {

constexpr uint64_t kGranularity = 2 << 20;

struct Reservations : std::map<uint64_t, Pages> {};

bool is_reserved(uint64_t base, uint64_t size) {
  const Reservations& reservations = immortal<Reservations>();
  for (uint64_t at = base; at < base + size;) {
    const auto next = reservations.upper_bound(at);
    if (next == reservations.begin()) return false;
    const Pages& pages = std::prev(next)->second;
    if (at >= pages.address() + pages.size()) return false;
    at = pages.address() + pages.size();
  }
  return true;
}

void check_granular(uint64_t value) { require(value % kGranularity == 0); }

std::shared_ptr<PhysicalMemory> physical_at(CUmemGenericAllocationHandle handle) {
  return lookup<PhysicalMemory>(reinterpret_cast<void*>(handle), CUDA_ERROR_INVALID_VALUE);
}

Allocation& mapping_holding(uint64_t address) {
  Allocation& allocation = allocation_holding(address);
  require(allocation.kind == MemoryKind::kMapped);
  return allocation;
}

// Refuses unless whole mappings cover the range.
std::vector<Allocation*> mappings_in(uint64_t base, uint64_t size) {
  require(size > 0);
  std::vector<Allocation*> mappings;
  for (uint64_t at = base; at < base + size; at = mappings.back()->end()) {
    mappings.push_back(&mapping_holding(at));
    require(mappings.back()->base == at && mappings.back()->end() <= base + size);
  }
  return mappings;
}

}  // namespace

SOFTGPU_CALL(cuMemGetAllocationGranularity, 10020, size_t* granularity, const CUmemAllocationProp* properties,
             CUmemAllocationGranularity_flags) {
  device_at(given(properties).location);
  given(granularity) = kGranularity;
}

SOFTGPU_CALL(cuMemAddressReserve, 10020, CUdeviceptr* address, size_t size, size_t alignment,
             CUdeviceptr hint, unsigned long long flags) {
  require(size > 0 && flags == 0 && (alignment & (alignment - 1)) == 0);
  check_granular(size);
  Pages pages(Pages::Kind::kReserved, size, std::max(alignment, kGranularity), hint);
  given(address) = pages.address();
  immortal<Reservations>().emplace(*address, std::move(pages));
}

SOFTGPU_CALL(cuMemAddressFree, 10020, CUdeviceptr address, size_t size) {
  Reservations& reservations = immortal<Reservations>();
  require(reservations.contains(address) && reservations[address].size() == size);
  require(!overlaps_allocation(address, size));
  reservations.erase(address);
}

SOFTGPU_CALL(cuMemCreate, 10020, CUmemGenericAllocationHandle* handle, size_t size,
             const CUmemAllocationProp* properties, unsigned long long flags) {
  require(handle != nullptr && size > 0 && flags == 0 &&
          given(properties).type == CU_MEM_ALLOCATION_TYPE_PINNED);
  check_granular(size);
  if (const auto context = top_context(); context && controls().alloc_waits) synchronize(*context);
  const auto storage = std::make_shared<Storage>(device_at(properties->location), size);
  storage->poison(0, size);
  const auto physical = publish<PhysicalMemory>();
  physical->storage = storage;
  physical->properties = *properties;
  *handle = reinterpret_cast<CUmemGenericAllocationHandle>(physical.get());
}

SOFTGPU_CALL(cuMemRelease, 10020, CUmemGenericAllocationHandle handle) {
  const auto physical = physical_at(handle);
  if (--physical->references == 0) withdraw(*physical);
}

SOFTGPU_CALL(cuMemRetainAllocationHandle, 11000, CUmemGenericAllocationHandle* handle, void* address) {
  const auto physical = mapping_holding(reinterpret_cast<uint64_t>(address)).physical;
  given(handle) = reinterpret_cast<CUmemGenericAllocationHandle>(physical.get());
  if (physical->references++ == 0) add_object(physical);
}

SOFTGPU_CALL(cuMemGetAllocationPropertiesFromHandle, 10020, CUmemAllocationProp* properties,
             CUmemGenericAllocationHandle handle) {
  given(properties) = physical_at(handle)->properties;
}

SOFTGPU_CALL(cuMemMap, 10020, CUdeviceptr address, size_t size, size_t offset,
             CUmemGenericAllocationHandle handle, unsigned long long flags) {
  const auto physical = physical_at(handle);
  check_granular(address | size);
  require(offset == 0 && size == physical->storage->size(), CUDA_ERROR_NOT_SUPPORTED);
  require(flags == 0 && is_reserved(address, size) && !overlaps_allocation(address, size));
  add_allocation({.base = address,
                  .size = size,
                  .kind = MemoryKind::kMapped,
                  .device = &physical->storage->device(),
                  .storage = physical->storage,
                  .physical = physical});
}

// It is not promised to wait for the device, so it does not.
SOFTGPU_CALL(cuMemUnmap, 10020, CUdeviceptr address, size_t size) {
  for (const Allocation* mapping : mappings_in(address, size)) remove_allocation(mapping->base);
}

SOFTGPU_CALL(cuMemSetAccess, 10020, CUdeviceptr address, size_t size, const CUmemAccessDesc* descriptions,
             size_t count) {
  for (Allocation* mapping : mappings_in(address, size)) set_access(mapping->access, descriptions, count);
}

SOFTGPU_CALL(cuMemGetAccess, 10020, unsigned long long* flags, const CUmemLocation* location,
             CUdeviceptr address) {
  given(flags) = access_in(mapping_holding(address).access, device_at(given(location)).ordinal);
}

// No process can import the descriptor. It serves to block a checkpoint.
SOFTGPU_CALL(cuMemExportToShareableHandle, 10020, void* result, CUmemGenericAllocationHandle handle,
             CUmemAllocationHandleType type, unsigned long long flags) {
  const auto physical = physical_at(handle);
  require(flags == 0 && (physical->properties.requestedHandleTypes & type) != 0);
  require(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, CUDA_ERROR_NOT_SUPPORTED);
  int& fd = given(static_cast<int*>(result));
  fd = memfd_create("softgpu-export", MFD_CLOEXEC);
  require(fd >= 0, CUDA_ERROR_OPERATING_SYSTEM);
  physical->exported = export_token();
}

}  // namespace softgpu::driver
