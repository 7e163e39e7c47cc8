// Where other threads may be kept waiting by one that stops in a loop.
//
// A loop's *sync frontier* is the set of barriers and collectives that threads may come to next while one of
// them is in the loop. That includes those ahead of the stopped thread. It also includes those ahead of
// threads that took the other way at a divergent branch since the last barrier, as they may be waiting for it
// to exit. The paths to the frontiers of different loops overlap, so they are kept as one graph, and each
// question is answered for all loops in one pass.
#pragma once

#include <functional>
#include <vector>

#include "ptx-inject/analysis/threads/uniformity.h"

namespace hkc::ptx {

inline constexpr Traits kAnySync = kBarrier | kCollective;
// By block: kBarrier, kCollective, both or neither.
using SyncTraits = std::vector<Traits>;

// Up to two different blocks, which is enough to tell none from one and from several.
struct BlockPair {
  BlockId first = kNoBlock;
  BlockId second = kNoBlock;

  explicit operator bool() const { return first != kNoBlock; }
  bool is_only(BlockId block) const { return first == block && second == kNoBlock; }
  bool add(BlockId block);  // Returns whether that changed it.
};

class SyncGraph {
 public:
  SyncGraph(const Registers& registers, const Uniformity& uniformity);

  const SyncTraits& syncs() const { return syncs_; }

  // By loop: blocks that `wanted` accepts, on the way to its frontier or on it. The frontier is made of the
  // blocks whose `syncs` have any of `ends`.
  std::vector<BlockPair> find(const SyncTraits& syncs, Traits ends,
                              const std::function<bool(BlockId)>& wanted) const;
  // The same for the blocks of the frontier itself.
  std::vector<BlockPair> find_ends(const SyncTraits& syncs, Traits ends) const;
  // All blocks on the frontier of any of `loops`.
  std::vector<BlockId> ends_of(const std::vector<LoopId>& loops, Traits ends) const;

 private:
  using NodeId = uint32_t;
  struct Node {
    enum class Kind : uint8_t {
      loop,    // Has no block, and only leads on. Each loop's paths start at one.
      ahead,   // Some thread may come to the block.
      behind,  // The stopped thread may have come through it.
    };
    Kind kind = Kind::loop;
    BlockId block = kNoBlock;
  };
  struct Divergence {
    BlockId taken = kNoBlock;  // The stopped thread's way from a divergent branch, and that of others.
    BlockId other = kNoBlock;
  };
  class GraphBuilder;

  bool is_dead_end(NodeId node, const SyncTraits& syncs, Traits ends) const;

  size_t loops_;  // Their nodes come first.
  SyncTraits syncs_;
  std::vector<Node> nodes_;
  Edges forward_;
  Edges backward_;
};

}  // namespace hkc::ptx
