// Which pools a stream's CTAs are saved into, and how large those have to be.
//
// Pools come in pairs, so that a launch can be saved into one while it still resumes from the other. A
// context's streams share one pair, and a CTA that finds it full just runs on. A kernel whose CTAs wait for
// each other can't do that, so its stream leases a pair of its own.
#pragma once

#include <array>
#include <list>
#include <memory>

#include "src/cuda/memory/slot_pool.h"

namespace hkc::cuda {

class PoolPair {
 public:
  // `counter` is a word on the device, by which CTAs take their slots. It only ever rises.
  explicit PoolPair(uint64_t counter = 0) : counter_(counter) {}

  uint64_t counter() const { return counter_; }
  // The counter's highest value that has been read back. The next stop's first slot is at this count.
  uint64_t count() const { return count_; }
  void note_count(uint64_t count) { count_ = std::max(count_, count); }

  // Of each of the two.
  uint64_t size() const { return pools_[0] ? pools_[0]->memory().bytes : 0; }
  // The size to grow to for `wanted` bytes, or 0 if there is no need or `limit` does not allow it.
  uint64_t size_to_grow_to(uint64_t wanted, uint64_t limit) const;
  // Slots keep their old pools alive.
  void replace(std::shared_ptr<const Pinned> first, std::shared_ptr<const Pinned> second);
  void replace_one(std::shared_ptr<const Pinned> memory);
  void drop() { pools_ = {}; }
  // Whether CTAs that have not resumed since earlier stops keep both from being used.
  bool is_used_up() const;

  // Picks an empty pool for the next stop, if there is one. No stream that uses the pair may be stopped.
  void open();
  // The pool that the last stop saved into, or null.
  SlotPool* opened() const { return opened_.get(); }
  // With all streams at rest. Zeroes the empty pools, which then cost an image nothing.
  void close();

 private:
  uint64_t counter_;
  uint64_t count_ = 0;
  std::array<std::shared_ptr<SlotPool>, 2> pools_;
  std::shared_ptr<SlotPool> opened_;
};

// All the pairs of a context.
class Pools {
  struct Private {
    PoolPair pair;
    bool leased = false;
  };
  struct EndLease {
    void operator()(Private* own) const { own->leased = false; }
  };

 public:
  // Of pinned memory, for the shared pools and for all the private ones together.
  static constexpr uint64_t kLimit = uint64_t{1} << 30;

  using Lease = std::unique_ptr<Private, EndLease>;

  PoolPair& shared() { return shared_; }
  // Null if no private pair is free: add one, and ask again.
  Lease lease();
  void add_private(uint64_t counter) { private_.push_back({PoolPair(counter)}); }

  // Lets go of the memory of those that no stream has, and calls `visit` for every pair.
  template <class Visit>
  void tidy(Visit visit) {
    visit(shared_);
    for (Private& own : private_) {
      if (!own.leased) own.pair.drop();
      visit(own.pair);
    }
  }

 private:
  friend class PoolClaim;

  PoolPair shared_;
  uint64_t shared_demand_ = 0;   // The sum of the claims on it.
  uint64_t largest_demand_ = 0;  // The largest that there has been.
  std::list<Private> private_;
};

// The room that one stream has been promised for its launches' slots.
class PoolClaim {
 public:
  explicit PoolClaim(Pools& pools) : pools_(pools) {}
  PoolClaim(const PoolClaim&) = delete;
  PoolClaim& operator=(const PoolClaim&) = delete;
  ~PoolClaim();

  PoolPair& pair() const { return lease_ ? lease_->pair : pools_.shared_; }
  bool is_private() const { return lease_ != nullptr; }
  uint64_t bytes() const { return bytes_; }

  // Whether a launch whose slots take `bytes` has its room. With `needs_all`, every CTA must find a slot.
  bool covers(uint64_t bytes, bool needs_all) const;
  // How large a private pair of this stream may be.
  uint64_t private_limit() const;
  // The size that pair() should grow to before the claim is raised to `bytes`, or 0.
  uint64_t size_to_grow_to(uint64_t bytes) const;

  void raise_to(uint64_t bytes);
  // The pair serves the stream's earlier launches too, so it must have room for bytes().
  void make_private(Pools::Lease lease);

 private:
  Pools& pools_;
  Pools::Lease lease_;
  uint64_t bytes_ = 0;
};

}  // namespace hkc::cuda
