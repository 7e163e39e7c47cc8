// Where other threads may be kept waiting by one that stops in a loop.
//
// A loop's horizon is all that lies between it and the next places where threads wait for each other. Besides
// what the stopped thread would come to, it takes in the ways of threads that parted from it since the last
// barrier: they may be waiting for it to exit. Horizons overlap, so they are kept as one graph, and each
// question is answered for all loops in one pass.
#pragma once

#include <functional>
#include <vector>

#include "ptx-inject/analysis/threads/uniformity.h"

namespace hkc::ptx {

inline constexpr Traits kAnyWait = kBarrier | kCollective;
// By block: kBarrier, kCollective, both or neither.
using Waits = std::vector<Traits>;

// Up to two different blocks.
struct Sighting {
  BlockId first = kNoBlock;
  BlockId second = kNoBlock;

  explicit operator bool() const { return first != kNoBlock; }
  bool is_only(BlockId block) const { return first == block && second == kNoBlock; }
  bool add(BlockId block);  // Returns whether that changed it.
};

class Meetings {
 public:
  Meetings(const Registers& registers, const Uniformity& uniformity);

  const Waits& waits() const { return waits_; }

  // By loop: blocks of its horizon that `wanted` accepts. A horizon ends at, and includes, those whose
  // `waits` have any of `ends`.
  std::vector<Sighting> find(const Waits& waits, Traits ends,
                             const std::function<bool(BlockId)>& wanted) const;
  // The same for the blocks where it ends.
  std::vector<Sighting> find_ends(const Waits& waits, Traits ends) const;
  // All blocks where the horizon of any of `loops` ends.
  std::vector<BlockId> ends_of(const std::vector<LoopId>& loops, Traits ends) const;

 private:
  using NodeId = uint32_t;
  struct Node {
    enum class Kind : uint8_t {
      loop,    // Has no block, and only leads on. Each loop's horizon starts at one.
      ahead,   // Some thread may come to the block.
      behind,  // The stopped thread may have come through it.
    };
    Kind kind = Kind::loop;
    BlockId block = kNoBlock;
  };
  struct Parting {
    BlockId taken = kNoBlock;  // The stopped thread's way from a divergent branch, and that of others.
    BlockId other = kNoBlock;
  };
  class Builder;

  bool is_dead_end(NodeId node, const Waits& waits, Traits ends) const;

  size_t loops_;  // Their nodes come first.
  Waits waits_;
  std::vector<Node> nodes_;
  Edges forward_;
  Edges backward_;
};

}  // namespace hkc::ptx
