// The unified address space: every range that a device can name.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "softgpu/driver/core/context.h"
#include "softgpu/driver/machine/storage.h"

namespace softgpu::driver {

enum class MemoryKind {
  kDevice,
  kHeap,  // From malloc in a kernel.
  kArray,
  kPooled,  // Stream-ordered.
  kMapped,  // By cuMemMap.
  kPinned,
  kRegistered,
  kManaged,
};

// Device addresses with storage behind them, which small allocations share.
struct Slab {
  Slab(Device& device, uint64_t size, uint64_t alignment);

  std::shared_ptr<Storage> storage;
  Pages addresses;
  uint64_t used = 0;
};

using AccessTable = std::map<CUdevice, CUmemAccess_flags>;

struct Pool : Object {
  Device* device = nullptr;
  bool managed = false;
  AccessTable access;
  std::map<CUmemPool_attribute, uint64_t> attributes;
  std::shared_ptr<Slab> slab;
};

// What cuMemCreate makes.
struct PhysicalMemory : Object {
  std::shared_ptr<Storage> storage;
  CUmemAllocationProp properties = {};
  unsigned references = 1;
  std::shared_ptr<void> exported;
};

struct Allocation {
  uint64_t base = 0;
  uint64_t size = 0;
  MemoryKind kind = MemoryKind::kDevice;
  Device* device = nullptr;
  Context* owner = nullptr;  // None for memory that outlives contexts.
  uint64_t id = 0;
  unsigned flags = 0;
  bool live = true;             // Pooled memory has its address before the stream reaches the allocation.
  bool owned_by_graph = false;  // Freeing it leaves it its address, for the next launch.
  bool sync_memops = false;
  std::optional<Purpose> purpose;  // Set if the engine asked for it.
  std::shared_ptr<void> exported;

  std::shared_ptr<Storage> storage;  // None for host memory.
  uint64_t offset = 0;               // In `storage`.
  std::shared_ptr<Slab> slab;
  std::shared_ptr<Pages> host_pages;
  std::shared_ptr<Pool> pool;
  std::shared_ptr<PhysicalMemory> physical;
  AccessTable access;  // Of mapped memory.

  uint64_t end() const { return base + size; }
  bool is_pinned() const { return kind == MemoryKind::kPinned || kind == MemoryKind::kRegistered; }
  std::byte* bytes() const {
    return storage ? storage->bytes() + offset : reinterpret_cast<std::byte*>(base);
  }
  CUmemAccess_flags access_from(const Context& context) const;
};

// These refuse if there is no room.
Allocation& allocate_on_device(Context& owner, uint64_t size, MemoryKind kind = MemoryKind::kDevice,
                               uint64_t alignment = 1);
Allocation& allocate_on_host(Context& owner, uint64_t size, MemoryKind kind);
Allocation& allocate_from_pool(const std::shared_ptr<Pool>& pool, uint64_t size);

Allocation& add_allocation(Allocation allocation);
void remove_allocation(uint64_t base);
void remove_allocations(const Context& owner);
void set_live(uint64_t base, bool live);

// The one that holds `address`, if any.
Allocation* find_allocation(uint64_t address);
// Refuses if there is none.
Allocation& allocation_holding(uint64_t address);
// Whether any allocation reaches into the range.
bool overlaps_allocation(uint64_t base, uint64_t size);
// Whether one allocation holds the range, or mappings that follow each other without gaps do.
bool is_allocated(uint64_t base, uint64_t size);
const std::map<uint64_t, Allocation>& allocations();

// Makes running kernels look their addresses up afresh.
void address_space_changed();

// Memory or an event is shared with other processes for as long as its token lives.
std::shared_ptr<void> export_token();
bool anything_exported();

void set_access(AccessTable& table, const CUmemAccessDesc* descriptions, size_t count);
CUmemAccess_flags access_in(const AccessTable& table, CUdevice device);

}  // namespace softgpu::driver
