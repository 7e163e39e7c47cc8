#include "softgpu/driver/context_life.h"

#include <algorithm>

#include "softgpu/driver/memory/memory.h"
#include "softgpu/driver/work/stream.h"

namespace softgpu::driver {
namespace {

// A context as the engine sees it.
struct KernelHost final : Context {
  std::optional<Region> find(uint64_t address) override;
  uint64_t allocate(uint64_t size, uint64_t alignment, Purpose purpose) override;
  bool release(uint64_t address, Purpose purpose) override;
  void print(std::string_view text) override;
  std::optional<Texture> texture(uint64_t handle) override;
};

MemoryKind kind_for(Purpose purpose) {
  if (purpose == Purpose::kManagedVariable) return MemoryKind::kManaged;
  return purpose == Purpose::kDeviceHeap ? MemoryKind::kHeap : MemoryKind::kDevice;
}

std::optional<Region> KernelHost::find(uint64_t address) {
  const Guard guard;
  const Allocation* allocation = find_allocation(address);
  if (allocation == nullptr || !allocation->live) return std::nullopt;
  const CUmemAccess_flags access = allocation->access_from(*this);
  if (access == CU_MEM_ACCESS_FLAGS_PROT_NONE) return std::nullopt;
  return Region{allocation->base, allocation->size, allocation->bytes(),
                access == CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
}

uint64_t KernelHost::allocate(uint64_t size, uint64_t alignment, Purpose purpose) {
  const Guard guard;
  const MemoryKind kind = kind_for(purpose);
  size = std::max<uint64_t>(size, 1);
  if (kind == MemoryKind::kHeap && size > limits[CU_LIMIT_MALLOC_HEAP_SIZE] - heap_bytes) return 0;
  try {
    if (kind == MemoryKind::kManaged && place_managed) return place_managed(size);
    Allocation& made = kind == MemoryKind::kManaged ? allocate_on_host(*this, size, kind)
                                                    : allocate_on_device(*this, size, kind, alignment);
    made.purpose = purpose;
    if (kind == MemoryKind::kHeap) heap_bytes += size;
    return made.base;
  } catch (const Refusal&) {
    return 0;
  }
}

bool KernelHost::release(uint64_t address, Purpose purpose) {
  const Guard guard;
  const Allocation* found = find_allocation(address);
  if (found == nullptr || found->base != address || found->purpose != purpose || found->owner != this)
    return false;
  if (found->kind == MemoryKind::kHeap) heap_bytes -= found->size;
  remove_allocation(address);
  return true;
}

void KernelHost::print(std::string_view text) {
  const Guard guard;
  printed += text;
}

std::optional<Texture> KernelHost::texture(uint64_t handle) {
  const Guard guard;
  const auto object = try_lookup<TextureObject>(reinterpret_cast<void*>(handle));
  if (!object || object->context.get() != this) return std::nullopt;
  return object->texture;
}

}  // namespace

std::shared_ptr<Context> publish_context() { return publish<KernelHost>(); }

void activate(Context& context) {
  context.active = true;
  context.id = new_id();
  context.fault = CUDA_SUCCESS;
  context.limits = {{CU_LIMIT_STACK_SIZE, 1024},
                    {CU_LIMIT_PRINTF_FIFO_SIZE, 1 << 20},
                    {CU_LIMIT_MALLOC_HEAP_SIZE, 8 << 20},
                    {CU_LIMIT_MAX_L2_FETCH_GRANULARITY, 64},
                    {CU_LIMIT_PERSISTING_L2_CACHE_SIZE, 0}};
  context.legacy_stream = make_stream(context.shared_from_this());
  active_contexts().insert(&context);
}

void tear_down(Context& context) {
  wait_until([&] { return is_idle(context); });
  context.flush_printed();
  context.active = false;
  active_contexts().erase(&context);
  withdraw_all(context);
  remove_allocations(context);
  context.legacy_stream.reset();
  context.slab.reset();
  context.peers.clear();
  context.heap_bytes = 0;
}

}  // namespace softgpu::driver
