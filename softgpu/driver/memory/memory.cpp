#include "softgpu/driver/memory/memory.h"

#include <sys/mman.h>

#include <span>
#include <vector>

#include "softgpu/driver/work/scheduler.h"

namespace softgpu::driver {
namespace {

constexpr uint64_t kSlabBytes = 2 << 20;

std::map<uint64_t, Allocation>& table() { return immortal<std::map<uint64_t, Allocation>>(); }

struct Exports {
  std::shared_ptr<void> token = std::make_shared<char>();
};

// Small allocations are packed into `current`, which is replaced when it is full.
Allocation carve(std::shared_ptr<Slab>& current, Device& device, uint64_t size, uint64_t alignment) {
  alignment = std::max<uint64_t>(alignment, kAllocationAlignment);
  std::shared_ptr<Slab> slab;
  if (size > kSlabBytes / 2 || alignment > kPageBytes) {
    slab = std::make_shared<Slab>(device, size, alignment);
  } else {
    if (!current || round_up(current->used, alignment) + size > kSlabBytes) {
      current = std::make_shared<Slab>(device, kSlabBytes, kPageBytes);
    }
    slab = current;
  }
  const uint64_t offset = round_up(slab->used, alignment);
  slab->used = round_up(offset + size, kAllocationAlignment);
  slab->storage->poison(offset, size);
  return {.base = slab->addresses.address() + offset,
          .size = size,
          .device = &device,
          .storage = slab->storage,
          .offset = offset,
          .slab = slab};
}

// The last allocation of a slab gives its place back, so that addresses recur, as they do on a GPU.
void return_to_slab(const Allocation& allocation) {
  Slab& slab = *allocation.slab;
  if (slab.used == round_up(allocation.offset + allocation.size, kAllocationAlignment))
    slab.used = allocation.offset;
}

}  // namespace

Slab::Slab(Device& device, uint64_t size, uint64_t alignment)
    : storage(std::make_shared<Storage>(device, size)), addresses(Pages::Kind::kReserved, size, alignment) {}

CUmemAccess_flags Allocation::access_from(const Context& context) const {
  if (kind == MemoryKind::kMapped) return access_in(access, context.device->ordinal);
  if (kind == MemoryKind::kPooled) return access_in(pool->access, context.device->ordinal);
  if (kind == MemoryKind::kRegistered && (flags & CU_MEMHOSTREGISTER_READ_ONLY) != 0) {
    return CU_MEM_ACCESS_FLAGS_PROT_READ;
  }
  const bool allowed = !storage || owner == &context || context.peers.contains(owner->id);
  return allowed ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : CU_MEM_ACCESS_FLAGS_PROT_NONE;
}

Allocation& allocate_on_device(Context& owner, uint64_t size, MemoryKind kind, uint64_t alignment) {
  Allocation allocation = carve(owner.slab, *owner.device, size, alignment);
  allocation.kind = kind;
  allocation.owner = &owner;
  return add_allocation(std::move(allocation));
}

Allocation& allocate_on_host(Context& owner, uint64_t size, MemoryKind kind) {
  auto pages = std::make_shared<Pages>(
      kind == MemoryKind::kPinned ? Pages::Kind::kShared : Pages::Kind::kUnforked, size);
  return add_allocation({.base = pages->address(),
                         .size = size,
                         .kind = kind,
                         .device = owner.device,
                         .owner = &owner,
                         .host_pages = pages});
}

Allocation& allocate_from_pool(const std::shared_ptr<Pool>& pool, uint64_t size) {
  Allocation allocation = carve(pool->slab, *pool->device, size, 1);
  allocation.kind = MemoryKind::kPooled;
  allocation.pool = pool;
  allocation.live = false;
  const uint64_t used = pool->attributes[CU_MEMPOOL_ATTR_USED_MEM_CURRENT] += size;
  uint64_t& high = pool->attributes[CU_MEMPOOL_ATTR_USED_MEM_HIGH];
  high = std::max(high, used);
  return add_allocation(std::move(allocation));
}

Allocation& add_allocation(Allocation allocation) {
  allocation.id = new_id();
  const uint64_t base = allocation.base;
  return table().emplace(base, std::move(allocation)).first->second;
}

void remove_allocation(uint64_t base) {
  const auto node = table().extract(base);
  require(node);
  const Allocation& allocation = node.mapped();
  if (allocation.slab) return_to_slab(allocation);
  if (allocation.pool) allocation.pool->attributes[CU_MEMPOOL_ATTR_USED_MEM_CURRENT] -= allocation.size;
  if (allocation.kind == MemoryKind::kRegistered)
    advise_whole_pages(allocation.bytes(), allocation.size, MADV_DOFORK);
  keep_through_slice(allocation.storage);
  keep_through_slice(allocation.host_pages);
  if (allocation.kind != MemoryKind::kHeap) address_space_changed();
}

void remove_allocations(const Context& owner) {
  std::vector<uint64_t> owned;
  for (const auto& [base, allocation] : table()) {
    if (allocation.owner == &owner) owned.push_back(base);
  }
  for (const uint64_t base : owned) remove_allocation(base);
}

void set_live(uint64_t base, bool live) {
  allocation_holding(base).live = live;
  address_space_changed();
}

Allocation* find_allocation(uint64_t address) {
  const auto next = table().upper_bound(address);
  if (next == table().begin()) return nullptr;
  Allocation& candidate = std::prev(next)->second;
  return address < candidate.end() ? &candidate : nullptr;
}

Allocation& allocation_holding(uint64_t address) { return given(find_allocation(address)); }

bool overlaps_allocation(uint64_t base, uint64_t size) {
  const auto next = table().lower_bound(base);
  return find_allocation(base) != nullptr || (next != table().end() && next->first - base < size);
}

bool is_allocated(uint64_t base, uint64_t size) {
  const Allocation* last = find_allocation(base);
  while (last != nullptr && last->end() - base < size) {
    const Allocation* next = find_allocation(last->end());
    const bool joined =
        next != nullptr && last->kind == MemoryKind::kMapped && next->kind == MemoryKind::kMapped;
    last = joined ? next : nullptr;
  }
  return last != nullptr;
}

const std::map<uint64_t, Allocation>& allocations() { return table(); }

void address_space_changed() {
  for (Context* context : active_contexts()) context->invalidate();
}

std::shared_ptr<void> export_token() { return immortal<Exports>().token; }
bool anything_exported() { return immortal<Exports>().token.use_count() > 1; }

void set_access(AccessTable& table, const CUmemAccessDesc* descriptions, size_t count) {
  for (const CUmemAccessDesc& description : std::span(&given(descriptions), count)) {
    table[device_at(description.location).ordinal] = description.flags;
  }
  address_space_changed();
}

CUmemAccess_flags access_in(const AccessTable& table, CUdevice device) {
  const auto found = table.find(device);
  return found == table.end() ? CU_MEM_ACCESS_FLAGS_PROT_NONE : found->second;
}

}  // namespace softgpu::driver
