// Stream-ordered memory on the direct path. The app's pools are the driver's own objects, but what it
// allocates from them comes from a Heap for each.
//
// An allocation is live, and then *freed*: it keeps its memory, which earlier work may still use, until an
// event shows that its stream has got that far. A later allocation of a similar size takes it over, at once
// if it is on the same stream. What nobody takes goes back to the driver when the pool is trimmed.
//
// This class keeps the records and the memory. api/pools.cpp records the events and waits for them. Functions
// that say so call the driver.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <tuple>

#include "src/cuda/backends/backend.h"
#include "src/cuda/backends/heap.h"

namespace hkc::cuda::direct {

class Pools {
 public:
  struct Pool;
  using PoolPointer = std::shared_ptr<Pool>;

  // A point in a stream. With no event, it has been passed.
  struct Fence {
    const void* stream = nullptr;  // Only a hint, since streams come and go.
    CUcontext context = nullptr;
    CUevent event = nullptr;
  };

  struct Reused {
    CUdeviceptr address = 0;
    Fence fence;  // The new owner's stream must wait for it.
  };

  // For calls that make a pool, or name one. It calls the driver.
  CUresult forward(const driver::Call& call);
  // Null if that pool's memory is to be the driver's. Without a handle it is the GPU's current pool. It calls
  // the driver.
  PoolPointer pool_for(std::optional<CUmemoryPool> handle, CUdevice gpu);

  std::optional<Reused> reuse(const PoolPointer& pool, uint64_t bytes, const void* stream);
  // Nothing if the device has no room. It calls the driver.
  std::optional<CUdeviceptr> allocate(const PoolPointer& pool, uint64_t bytes);
  // False unless a live allocation starts there.
  bool free(CUdeviceptr address, const Fence& fence);

  // Those of freed allocations, oldest first, each with a number for passed().
  std::vector<std::pair<uint64_t, Fence>> open_fences() const;
  void passed(uint64_t number);
  // Events are never destroyed, since another thread may be asking about one. Null if none is spare.
  CUevent take_spare_event(CUcontext context);
  void add_spare_event(const Fence& fence);
  void context_ended(CUcontext context);

  enum class Keep { threshold, nothing };
  // Whether trim() could give anything back, once all fences are passed.
  bool has_surplus(Keep keep) const;
  // It calls the driver.
  void trim(Keep keep);

  // Whether the address is in a block, allocated or not.
  bool contains(CUdeviceptr address) const;
  // The live allocation that the address is in.
  std::optional<Heap::Allocation> find(CUdeviceptr address) const;
  std::vector<ContextMemory> own_memory(const AnyContexts& contexts) const;

 private:
  struct Piece {
    PoolPointer pool;
    CUdeviceptr address = 0;
    uint64_t capacity = 0;
    uint64_t bytes = 0;   // That the app has asked for.
    uint64_t number = 0;  // A new one at each allocation and at each free.
    Fence fence;
  };
  // A freed piece: its pool, its stream or null, its capacity and its number.
  using Offer = std::tuple<const Pool*, const void*, uint64_t, uint64_t>;

  static Offer offer_of(const Piece& piece);
  PoolPointer known(CUmemoryPool handle) const;
  PoolPointer add(CUmemoryPool handle, CUdevice gpu);
  CUresult follow(const driver::Call& call, Pool& pool);
  void follow_attribute(const driver::Call& call, Pool& pool);
  void make_live(Piece piece, uint64_t bytes);
  void pass(Piece& piece);
  void trim(Pool& pool, uint64_t keep);

  mutable std::mutex mutex_;  // For all that follows, and for each Pool.
  std::vector<PoolPointer> pools_;
  std::map<CUdeviceptr, Piece> live_;
  std::map<uint64_t, Piece> freed_;
  std::set<Offer> offers_;
  std::set<uint64_t> fenced_;
  std::map<CUcontext, std::vector<CUevent>> spare_events_;
  uint64_t last_number_ = uint64_t{1}
                          << 61;  // It is the buffer id too, so far from the Heap's and the driver's.
};

}  // namespace hkc::cuda::direct
