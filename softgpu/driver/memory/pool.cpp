#include "softgpu/driver/memory/pool.h"

namespace softgpu::driver {

std::shared_ptr<Pool> make_pool(Device& device) {
  auto pool = publish<Pool>();
  pool->device = &device;
  pool->access[device.ordinal] = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  pool->attributes = {{CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES, 1},
                      {CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC, 1},
                      {CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, 1}};
  return pool;
}

const std::shared_ptr<Pool>& default_pool(Device& device) {
  if (!device.default_pool) device.default_pool = make_pool(device);
  return device.default_pool;
}

AllocateCommand::AllocateCommand(const std::shared_ptr<Pool>& pool, uint64_t size, bool in_graph)
    : base(allocate_from_pool(pool, size).base) {
  allocation_holding(base).owned_by_graph = in_graph;
}

void AllocateCommand::enqueue(Stream& stream) const {
  driver::enqueue(stream, action([address = base] { set_live(address, true); }));
}

FreeCommand::FreeCommand(uint64_t base, bool in_graph) : base_(base) {
  const Allocation& allocation = allocation_holding(base);
  require(allocation.base == base && !allocation.purpose);
  require(allocation.kind == MemoryKind::kPooled || allocation.kind == MemoryKind::kDevice ||
          allocation.kind == MemoryKind::kManaged);
  require(!in_graph || allocation.owned_by_graph);
}

void FreeCommand::enqueue(Stream& stream) const {
  driver::enqueue(stream, action([base = base_] {
                    allocation_holding(base).owned_by_graph ? set_live(base, false) : remove_allocation(base);
                  }));
}

}  // namespace softgpu::driver
