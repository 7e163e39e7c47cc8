#include "src/cuda/pools.h"

#include <algorithm>
#include <cstring>

#include "src/cuda/own_memory.h"

namespace hkc::cuda {
namespace {

namespace abi = ptx::abi;

constexpr uint64_t kLargestPool = uint64_t{1} << 30;

// Kernels of several streams share the GPU, so together they need little more than the largest does.
uint64_t pool_wanted(const Stream& launching, uint64_t for_its_launch) {
  const FreezeMemory& memory = launching.context->memory;
  const uint64_t sum = memory.common_demand - launching.pool_bytes + for_its_launch;
  const uint64_t largest = std::max(memory.largest_demand, for_its_launch);
  return std::min({sum, std::max<uint64_t>(2 * largest, 64 << 20), kLargestPool});
}

// How large the stream's own pools may be.
uint64_t own_pool_allowance(const Stream& stream) {
  uint64_t left = kLargestPool;
  for (const std::shared_ptr<Pools>& pools : stream.context->memory.own)
    if (pools != stream.own_pools && pools.use_count() > 1) left -= std::min(left, pools->size());
  return left;
}

bool lacks_own_pool(const Stream& stream, const Kernel& kernel, uint64_t bytes) {
  return kernel.variants->layout.plan.waits && (!stream.own_pools || stream.own_pools->size() < bytes);
}

Status grow(Section& section, Context& context, Pools& pools, uint64_t wanted, uint64_t limit) {
  if (std::min(wanted, limit) <= pools.size()) return {};
  // At least half as much again, so that the pools that wait to be freed add up to little.
  const uint64_t size = std::min(std::max(wanted, pools.size() * 3 / 2), limit);
  const auto first = add_buffer(section, context, size);
  const auto second = first ? add_buffer(section, context, size) : first;
  if (!second) return second.error();
  if (size > pools.size()) pools.pair = {*first, *second};
  return {};
}

// They take the place of the common ones for the stream's earlier launches too, which may still be running.
Status take_own_pools(Section& section, Stream& stream, uint64_t bytes) {
  Context& context = *stream.context;
  const auto is_free = [](const std::shared_ptr<Pools>& pools) { return pools.use_count() == 1; };
  const auto free = std::ranges::find_if(context.memory.own, is_free);
  if (free == context.memory.own.end()) {
    const auto counter =
        attempt_in(section, context, [side = context.memory.side] { return new_counter(side); });
    if (!counter) return counter.error();
    context.memory.own.push_back(std::make_shared<Pools>(Pools{.used = *counter}));
    return {};
  }
  const uint64_t limit = own_pool_allowance(stream);
  std::shared_ptr<Pools> pools = *free;  // No longer free, while the lock is dropped.
  const uint64_t earlier = stream.pool_bytes;
  Status grown = grow(section, context, *pools, std::max(bytes, earlier), limit);
  if (grown && !stream.own_pools && stream.pool_bytes == earlier) {
    release_pool(stream);
    stream.own_pools = std::move(pools);
  }
  return grown;
}

Status grow_pool(Section& section, Stream& stream, uint64_t bytes) {
  Pools& pools = stream.pools();
  Status grown = stream.own_pools
                     ? grow(section, *stream.context, pools, bytes, own_pool_allowance(stream))
                     : grow(section, *stream.context, pools, pool_wanted(stream, bytes), kLargestPool);
  if (!grown || &pools != &stream.pools() || bytes <= stream.pool_bytes) return grown;
  if (FreezeMemory& memory = stream.context->memory; !stream.own_pools) {
    memory.common_demand += bytes - stream.pool_bytes;
    memory.largest_demand = std::max(memory.largest_demand, bytes);
  }
  stream.pool_bytes = bytes;
  return grown;
}

// Where the slots in the pool end: at the first header that has not been written.
template <class Visit>
uint64_t walk_slots(const Pinned& pool, Visit visit) {
  uint64_t offset = 0;
  while (offset + sizeof(abi::SlotHeader) <= pool.bytes) {
    auto& header = *reinterpret_cast<abi::SlotHeader*>(pool.host + offset);
    const uint64_t bytes = __atomic_load_n(&header.bytes, __ATOMIC_ACQUIRE);
    if (bytes == 0 || bytes > pool.bytes - offset) break;
    visit(header, offset);
    offset += bytes;
  }
  return offset;
}

// Besides its slots, a pool is held by its pair and by `buffers`.
bool has_no_slots(const std::shared_ptr<Pinned>& pool) { return pool && pool.use_count() == 2; }

void erase_slots(const Pinned& pool) {
  std::memset(pool.host, 0, walk_slots(pool, [](abi::SlotHeader&, uint64_t) {}));
}

void tidy(Section& section, Context& context, Pools& pools) {
  pools.open = nullptr;
  // A CTA that has not resumed since an earlier stop keeps that stop's pool.
  if (pools.pair[0] && std::none_of(pools.pair.begin(), pools.pair.end(), has_no_slots)) {
    if (const auto fresh = add_buffer(section, context, pools.size())) pools.pair[0] = *fresh;
  }
  for (const std::shared_ptr<Pinned>& pool : pools.pair) {
    if (has_no_slots(pool)) erase_slots(*pool);  // Zeros cost an image nothing.
  }
}

}  // namespace

uint64_t most_resident(const Context& context, const Kernel& kernel, const Shape& shape) {
  const Loaded& variants = *kernel.variants;
  const GpuLimits& gpu = context.limits;
  const uint64_t threads = shape.cta_threads();
  const uint64_t shared = uint64_t{variants.static_shared_bytes} + shape.shared_bytes;
  const uint64_t each = std::min({uint64_t{gpu.ctas}, gpu.threads / threads,
                                  gpu.registers / std::max<uint64_t>(variants.registers * threads, 1),
                                  gpu.shared_bytes / std::max<uint64_t>(shared, 1)});
  return std::min(shape.ctas(), gpu.multiprocessors * std::max<uint64_t>(each, 1));
}

uint64_t pool_bytes_for(const Context& context, const Kernel& kernel, const Shape& shape) {
  if (kernel.freeze() != ptx::Freeze::inflight) return 0;
  const ptx::Variants& layout = kernel.variants->layout;
  const uint64_t slot = layout.slot_fixed_bytes + shape.cta_threads() * layout.slot_bytes_per_thread +
                        shape.shared_bytes + abi::kSlotAlignment;
  return most_resident(context, kernel, shape) * slot;
}

bool has_pool(const Stream& stream, const Kernel& kernel, const Shape& shape) {
  const uint64_t bytes =
      shape == kernel.checked ? kernel.pool_bytes : pool_bytes_for(*stream.context, kernel, shape);
  return stream.pool_bytes >= bytes && !lacks_own_pool(stream, kernel, bytes);
}

bool can_have_pool(const Stream& stream, const Kernel& kernel, const Shape& shape) {
  const uint64_t pool = pool_bytes_for(*stream.context, kernel, shape);
  return !lacks_own_pool(stream, kernel, pool) || pool <= own_pool_allowance(stream);
}

Status reserve_pool(Section& section, Stream& stream, const Kernel& kernel, const Shape& shape) {
  const uint64_t bytes = pool_bytes_for(*stream.context, kernel, shape);
  if (kernel.variants->layout.plan.waits && !stream.own_pools) return take_own_pools(section, stream, bytes);
  return grow_pool(section, stream, bytes);
}

void release_pool(const Stream& stream) {
  if (!stream.own_pools) stream.context->memory.common_demand -= stream.pool_bytes;
}

void open_pool(Pools& pools) {
  pools.open = nullptr;
  const auto* const empty = std::find_if(pools.pair.begin(), pools.pair.end(), has_no_slots);
  if (empty == pools.pair.end()) return;
  erase_slots(**empty);
  pools.open = *empty;
}

std::optional<std::vector<SavedCta>> take_slots(const Stream& stream) {
  const Lane& lane = *stream.lane;
  Pools& pools = *stream.stop_pools;
  const std::shared_ptr<Pinned>& pool = pools.open;
  std::vector<SavedCta> saved;
  pools.used_so_far = std::max(pools.used_so_far, lane.host->pool_used);
  if (!pool) return saved;
  const uint64_t end = walk_slots(*pool, [&](const abi::SlotHeader& header, uint64_t offset) {
    if (header.control == lane.control) saved.push_back({header.cta, {pool, offset, header.bytes}});
  });
  // The stream's slots were all taken before it read the counter.
  const uint64_t taken = lane.host->pool_used - (pool->device - lane.host->mailbox.pool);
  const auto is_written = [](std::byte byte) { return byte != std::byte{0}; };
  const auto may_write = [&](const Stream& other) {
    return other.stopped() && other.busy() && other.stop_pools == &pools;
  };
  if (end < taken && stream.context->in_play.any(may_write) &&
      std::any_of(pool->host + end, pool->host + std::min(taken, pool->bytes), is_written)) {
    return std::nullopt;
  }
  return saved;
}

void tidy_pools(Section& section, Context& context) {
  FreezeMemory& memory = context.memory;
  tidy(section, context, memory.common);
  for (const std::shared_ptr<Pools>& pools : memory.own) {
    if (pools.use_count() == 1) pools->pair = {};
    tidy(section, context, *pools);
  }
}

}  // namespace hkc::cuda
