// The allocator of the direct data path. Small allocations share blocks, by best fit, and a large one has a
// block of its own. An allocation is live, then retired while work may still use it, and then reclaimed.
//
// This is only bookkeeping, with no lock and no driver call. A block that is no longer needed is returned, so
// that the caller can destroy it outside its lock.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "src/cuda/backends/block.h"
#include "src/image/reader.h"

namespace hkc::cuda::direct {

class Heap {
 public:
  // The alignment of cuMemAlloc's addresses and of cuMemAllocPitch's rows.
  static constexpr uint64_t kAlignment = 512;

  struct Allocation {
    CUdeviceptr start = 0;
    uint64_t bytes = 0;
    CUcontext context = nullptr;
    uint64_t buffer_id = 0;
    CUmemoryPool pool = nullptr;  // For Pools.
  };

  // Stands for one retired allocation, and for all that its context has retired before.
  struct Retirement {
    CUcontext context = nullptr;
    uint64_t number = 0;
  };

  // If this finds no room, make a block of block_bytes_for(bytes) and allocate_in() it.
  std::optional<CUdeviceptr> allocate(CUcontext context, uint64_t bytes);
  static uint64_t block_bytes_for(uint64_t bytes);
  CUdeviceptr allocate_in(const std::shared_ptr<Block>& fresh, uint64_t bytes);

  // Empty unless a live allocation starts at `address`.
  std::optional<Retirement> retire(CUdeviceptr address);
  [[nodiscard]] Blocks reclaim(const Retirement& last);
  [[nodiscard]] Blocks forget(CUcontext context);

  // Whether the address is in a block, allocated or not.
  bool contains(CUdeviceptr address) const { return block_at(address) != nullptr; }
  // The live allocation that the address is in.
  std::optional<Allocation> find(CUdeviceptr address) const;

  std::vector<CUcontext> contexts() const;
  Blocks blocks_of(CUcontext context) const;
  // Ranges that cover the live allocations, except those that start at `unused`. Each lies in one block.
  std::vector<image::Extent> ranges_of(CUcontext context, const std::set<CUdeviceptr>& unused = {}) const;

 private:
  // The unallocated parts of one context's shared blocks.
  class FreeList {
   public:
    void add(CUdeviceptr start, uint64_t bytes);
    std::optional<CUdeviceptr> take_best_fit(uint64_t bytes);
    // These remove the range that starts or ends there, and return its size, or 0 if there is none.
    uint64_t take_starting_at(CUdeviceptr start);
    uint64_t take_ending_at(CUdeviceptr end);

   private:
    std::map<CUdeviceptr, uint64_t> by_start_;
    std::set<std::pair<uint64_t, CUdeviceptr>> by_size_;
  };

  struct Arena {
    FreeList free;
    CUdeviceptr spare = 0;  // One empty block stays, or a loop of one allocation would map one each time.
    std::deque<std::pair<uint64_t, Allocation>> retired;  // Each has the number of its Retirement.
  };

  const Block* block_at(CUdeviceptr address) const;
  CUdeviceptr record(CUcontext context, CUdeviceptr start, uint64_t bytes);
  std::shared_ptr<Block> release(Arena& arena, const Allocation& allocation);

  std::map<CUdeviceptr, std::shared_ptr<Block>> blocks_;
  std::map<CUdeviceptr, Allocation> live_;
  std::map<CUcontext, Arena> arenas_;
  uint64_t retirements_ = 0;
  uint64_t last_buffer_id_ = uint64_t{1} << 62;  // Far from the driver's own.
};

}  // namespace hkc::cuda::direct
