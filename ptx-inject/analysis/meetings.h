// Where other threads may be kept waiting by one that stops in a loop.
#pragma once

#include <optional>
#include <unordered_set>
#include <vector>

#include "ptx-inject/analysis/uniformity.h"

namespace hkc::ptx {

// What lies between a loop and the next places where threads wait for each other.
struct Horizon {
  std::vector<BlockId> stops;          // Those places: blocks that start with, or hold, such an instruction.
  std::unordered_set<BlockId> passed;  // The blocks that a thread may run through before it gets to one.
};

class Meetings {
 public:
  Meetings(const Registers& registers, const Uniformity& uniformity);

  Traits traits_of(BlockId block) const { return traits_[block]; }

  // Has `block` count as if it started with a barrier.
  void add_barrier(BlockId block) { traits_[block] |= kBarrier; }
  // The barrier that `block` runs into with no branch, merge or collective on the way.
  std::optional<BlockId> barrier_straight_after(BlockId block) const;

  // `waits` is kBarrier, or kBarrier | kCollective. Besides what the stopped thread would come to, this takes
  // in the ways of threads that parted from it earlier: they may be waiting for it to exit.
  Horizon horizon(LoopId loop, Traits waits) const;

 private:
  std::unordered_set<BlockId> leading_to(BlockId header) const;
  void explore(std::vector<BlockId> starts, BlockId until, Traits waits, Horizon& horizon) const;

  const Flow& flow_;
  const Uniformity& uniformity_;
  std::vector<Traits> traits_;
  std::vector<BlockId> join_;
};

}  // namespace hkc::ptx
