#include "src/cuda/backends/heap.h"

#include <utility>

namespace hkc::cuda::direct {
namespace {

constexpr uint64_t kSharedBlockBytes = 2 << 20;
// A gap up to this size costs less to copy than a second transfer costs to start.
constexpr uint64_t kSmallGap = 32 << 10;

bool is_small(uint64_t bytes) { return bytes <= kSharedBlockBytes / 2; }

}  // namespace

void Heap::FreeList::add(CUdeviceptr start, uint64_t bytes) {
  if (bytes == 0) return;
  by_start_.emplace(start, bytes);
  by_size_.emplace(bytes, start);
}

std::optional<CUdeviceptr> Heap::FreeList::take_best_fit(uint64_t bytes) {
  const auto fit = by_size_.lower_bound({bytes, 0});
  if (fit == by_size_.end()) return std::nullopt;
  const CUdeviceptr start = fit->second;
  add(start + bytes, take_starting_at(start) - bytes);
  return start;
}

uint64_t Heap::FreeList::take_starting_at(CUdeviceptr start) {
  const auto range = by_start_.extract(start);
  if (range.empty()) return 0;
  by_size_.erase({range.mapped(), start});
  return range.mapped();
}

uint64_t Heap::FreeList::take_ending_at(CUdeviceptr end) {
  const auto after = by_start_.lower_bound(end);
  if (after == by_start_.begin()) return 0;
  const auto [start, bytes] = *std::prev(after);
  return start + bytes == end ? take_starting_at(start) : 0;
}

std::optional<CUdeviceptr> Heap::allocate(CUcontext context, uint64_t bytes) {
  const auto found = arenas_.find(context);
  if (!is_small(bytes) || found == arenas_.end()) return std::nullopt;
  Arena& arena = found->second;
  const std::optional<CUdeviceptr> start = arena.free.take_best_fit(round_up(bytes, kAlignment));
  if (!start) return std::nullopt;
  if (start == arena.spare) arena.spare = 0;
  return record(context, *start, bytes);
}

uint64_t Heap::block_bytes_for(uint64_t bytes) { return is_small(bytes) ? kSharedBlockBytes : bytes; }

CUdeviceptr Heap::allocate_in(const std::shared_ptr<Block>& fresh, uint64_t bytes) {
  Arena& arena = arenas_[fresh->context()];
  blocks_.emplace(fresh->base(), fresh);
  const CUdeviceptr rest = fresh->base() + round_up(bytes, kAlignment);
  if (is_small(bytes)) arena.free.add(rest, fresh->end() - rest);
  return record(fresh->context(), fresh->base(), bytes);
}

CUdeviceptr Heap::record(CUcontext context, CUdeviceptr start, uint64_t bytes) {
  live_.emplace(start, Allocation{start, bytes, context, ++last_buffer_id_});
  return start;
}

std::optional<Heap::Retirement> Heap::retire(CUdeviceptr address) {
  const auto taken = live_.extract(address);
  if (taken.empty()) return std::nullopt;
  const Allocation& allocation = taken.mapped();
  arenas_.at(allocation.context).retired.emplace_back(++retirements_, allocation);
  return Retirement{allocation.context, retirements_};
}

Blocks Heap::reclaim(const Retirement& last) {
  const auto found = arenas_.find(last.context);
  if (found == arenas_.end()) return {};  // The context has ended meanwhile.
  Arena& arena = found->second;
  Blocks unused;
  for (; !arena.retired.empty() && arena.retired.front().first <= last.number; arena.retired.pop_front()) {
    if (auto block = release(arena, arena.retired.front().second)) unused.push_back(std::move(block));
  }
  return unused;
}

// Returns the allocation's block if it is no longer needed. Free ranges never join across blocks.
std::shared_ptr<Block> Heap::release(Arena& arena, const Allocation& allocation) {
  const Block& block = *block_at(allocation.start);
  if (is_small(allocation.bytes)) {
    CUdeviceptr start = allocation.start;
    CUdeviceptr end = start + round_up(allocation.bytes, kAlignment);
    if (start != block.base()) start -= arena.free.take_ending_at(start);
    if (end != block.end()) end += arena.free.take_starting_at(end);
    const bool empty = end - start == block.bytes();
    if (!empty || arena.spare == 0) {
      if (empty) arena.spare = start;
      arena.free.add(start, end - start);
      return nullptr;
    }
  }
  return std::move(blocks_.extract(block.base()).mapped());
}

Blocks Heap::forget(CUcontext context) {
  Blocks dropped = blocks_of(context);
  for (const auto& block : dropped) blocks_.erase(block->base());
  std::erase_if(live_, [&](const auto& entry) { return entry.second.context == context; });
  arenas_.erase(context);
  return dropped;
}

const Block* Heap::block_at(CUdeviceptr address) const {
  const auto after = blocks_.upper_bound(address);
  if (after == blocks_.begin()) return nullptr;
  const Block& block = *std::prev(after)->second;
  return address < block.end() ? &block : nullptr;
}

std::optional<Heap::Allocation> Heap::find(CUdeviceptr address) const {
  const auto after = live_.upper_bound(address);
  if (after == live_.begin()) return std::nullopt;
  const Allocation& allocation = std::prev(after)->second;
  if (address - allocation.start >= allocation.bytes) return std::nullopt;
  return allocation;
}

std::vector<CUcontext> Heap::contexts() const {
  std::vector<CUcontext> all;
  all.reserve(arenas_.size());
  for (const auto& [context, arena] : arenas_) all.push_back(context);
  return all;
}

Blocks Heap::blocks_of(CUcontext context) const {
  Blocks found;
  for (const auto& [base, block] : blocks_) {
    if (block->context() == context) found.push_back(block);
  }
  return found;
}

std::vector<image::Extent> Heap::ranges_of(CUcontext context, const std::set<CUdeviceptr>& unused) const {
  std::vector<image::Extent> ranges;
  for (const auto& [start, allocation] : live_) {
    if (allocation.context != context || unused.contains(start)) continue;
    const CUdeviceptr end = start + round_up(allocation.bytes, kAlignment);
    image::Extent* last = ranges.empty() ? nullptr : &ranges.back();
    if (last != nullptr && start - (last->address + last->size) <= kSmallGap &&
        last->address >= block_at(start)->base()) {
      last->size = end - last->address;
    } else {
      ranges.push_back({start, end - start});
    }
  }
  return ranges;
}

}  // namespace hkc::cuda::direct
