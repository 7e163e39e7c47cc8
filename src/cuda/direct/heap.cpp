#include "src/cuda/direct/heap.h"

#include <pthread.h>

#include <atomic>
#include <utility>

namespace hkc::cuda::direct {
namespace {

constexpr uint64_t kSharedBlockBytes = 2 << 20;

// Never destroyed: hooks run during exit.
Heap* the_heap = nullptr;
std::atomic<bool> ever_used{false};

bool is_small(uint64_t bytes) { return bytes <= kSharedBlockBytes / 2; }

}  // namespace

Heap& heap() {
  // A forked child has none of the driver's state.
  [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, [] { the_heap = nullptr; });
  if (the_heap == nullptr) the_heap = new Heap;
  return *the_heap;
}

bool in_use() { return ever_used; }

void Heap::Arena::add_gap(CUdeviceptr address, uint64_t bytes) {
  if (bytes == 0) return;
  gaps.emplace(address, bytes);
  gaps_by_size.emplace(bytes, address);
}

// Returns its size, which is 0 if no gap starts there.
uint64_t Heap::Arena::remove_gap(CUdeviceptr address) {
  const auto gap = gaps.extract(address);
  if (gap.empty()) return 0;
  gaps_by_size.erase({gap.mapped(), address});
  return gap.mapped();
}

uint64_t Heap::block_bytes_for(uint64_t bytes) { return is_small(bytes) ? kSharedBlockBytes : bytes; }

std::optional<CUdeviceptr> Heap::take(CUcontext context, uint64_t bytes) {
  if (!is_small(bytes)) return std::nullopt;
  bytes = round_up(bytes, kAlignment);
  Arena& arena = arenas_[context];
  const auto fit = arena.gaps_by_size.lower_bound({bytes, 0});
  if (fit == arena.gaps_by_size.end()) return std::nullopt;
  const CUdeviceptr address = fit->second;
  arena.add_gap(address + bytes, arena.remove_gap(address) - bytes);
  if (address == arena.spare) arena.spare = 0;
  return address;
}

void Heap::add(std::shared_ptr<Block> block, uint64_t bytes) {
  ever_used = true;
  Arena& arena = arenas_[block->context()];
  const CUdeviceptr rest = block->base() + round_up(bytes, kAlignment);
  if (is_small(bytes)) arena.add_gap(rest, block->end() - rest);
  const CUdeviceptr base = block->base();
  blocks_.emplace(base, std::move(block));
}

std::shared_ptr<Block> Heap::give_back(CUdeviceptr address, uint64_t bytes) {
  const Block& block = *block_at(address);
  if (is_small(bytes)) {
    Arena& arena = arenas_[block.context()];
    CUdeviceptr end = address + round_up(bytes, kAlignment);
    if (end != block.end()) end += arena.remove_gap(end);
    if (const auto after = arena.gaps.lower_bound(address); after != arena.gaps.begin()) {
      const auto [start, size] = *std::prev(after);
      if (start >= block.base() && start + size == address) address -= arena.remove_gap(start);
    }
    const bool empty = end - address == block.bytes();
    if (!empty || arena.spare == 0) {
      if (empty) arena.spare = address;
      arena.add_gap(address, end - address);
      return nullptr;
    }
  }
  return std::move(blocks_.extract(block.base()).mapped());
}

const Block* Heap::block_at(CUdeviceptr address) const {
  const auto after = blocks_.upper_bound(address);
  if (after == blocks_.begin()) return nullptr;
  const Block& block = *std::prev(after)->second;
  return address < block.end() ? &block : nullptr;
}

Blocks Heap::blocks_of(CUcontext context) const {
  Blocks found;
  for (const auto& [base, block] : blocks_) {
    if (block->context() == context) found.push_back(block);
  }
  return found;
}

std::set<CUdevice> Heap::peer_gpus_of(CUcontext owner) {
  std::set<CUdevice> gpus;
  for (const auto& [peer, gpu] : peers_of(owner)) gpus.insert(gpu);
  return gpus;
}

Blocks Heap::forget(CUcontext context) {
  Blocks dropped = blocks_of(context);
  for (const auto& block : dropped) blocks_.erase(block->base());
  arenas_.erase(context);
  for (auto& [owner, arena] : arenas_) arena.peers.erase(context);
  return dropped;
}

}  // namespace hkc::cuda::direct
