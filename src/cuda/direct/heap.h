// The blocks from which HKC_DATA_PATH=direct serves allocations. Only bookkeeping: nothing here calls the
// driver, so a block that is given up is returned, to be destroyed outside the lock. Gate::mutex guards it.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "src/cuda/direct/block.h"

namespace hkc::cuda::direct {

using Blocks = std::vector<std::shared_ptr<Block>>;

class Heap {
 public:
  // That of cuMemAlloc's addresses and of cuMemAllocPitch's rows.
  static constexpr uint64_t kAlignment = 512;

  // The size of the block to add() when take() finds no room.
  static uint64_t block_bytes_for(uint64_t bytes);

  // These three take O(log n). Small allocations share blocks, by best fit; a large one has its own.
  std::optional<CUdeviceptr> take(CUcontext context, uint64_t bytes);
  // The new block starts with an allocation of `bytes`.
  void add(std::shared_ptr<Block> block, uint64_t bytes);
  // Returns the block if it is no longer needed.
  std::shared_ptr<Block> give_back(CUdeviceptr address, uint64_t bytes);

  // Null if the address is in no block.
  const Block* block_at(CUdeviceptr address) const;
  Blocks blocks_of(CUcontext context) const;

  // The contexts that have peer access to the memory of `owner`, and their GPUs.
  std::map<CUcontext, CUdevice>& peers_of(CUcontext owner) { return arenas_[owner].peers; }
  std::set<CUdevice> peer_gpus_of(CUcontext owner);

  // The addresses and sizes of what has been freed, but can't be given back before a wait for the device.
  std::map<CUdeviceptr, uint64_t>& retired_of(CUcontext owner) { return arenas_[owner].retired; }

  Blocks forget(CUcontext context);

  uint64_t next_buffer_id() { return ++last_buffer_id_; }

 private:
  struct Arena {
    std::map<CUdeviceptr, uint64_t> gaps;
    std::set<std::pair<uint64_t, CUdeviceptr>> gaps_by_size;
    CUdeviceptr spare = 0;  // One empty block stays, or a loop of one allocation would map one each time.
    std::map<CUcontext, CUdevice> peers;
    std::map<CUdeviceptr, uint64_t> retired;

    void add_gap(CUdeviceptr address, uint64_t bytes);
    uint64_t remove_gap(CUdeviceptr address);
  };

  std::map<CUdeviceptr, std::shared_ptr<Block>> blocks_;
  std::map<CUcontext, Arena> arenas_;
  uint64_t last_buffer_id_ = uint64_t{1} << 62;  // Far from the driver's own.
};

Heap& heap();

// Whether the heap has ever had a block. Needs no lock.
bool in_use();

}  // namespace hkc::cuda::direct
