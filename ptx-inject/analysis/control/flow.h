// A routine's control flow: order, dominators and loops. Blocks that the entry cannot reach are left out.
#pragma once

#include <vector>

#include "ptx-inject/ir/routine.h"

namespace hkc::ptx {

using Edges = std::vector<std::vector<BlockId>>;  // By block, with no duplicates.

using LoopId = uint32_t;
inline constexpr LoopId kNoLoop = ~LoopId{0};

struct Loop {
  BlockId header = kNoBlock;
  LoopId parent = kNoLoop;
  std::vector<LoopId> children;
  std::vector<BlockId> latches;  // Those that branch back to the header.
  std::vector<BlockId> blocks;   // Those of inner loops too, in Flow::order.
  std::vector<BlockId> exits;    // Those of its blocks that can leave it.
};

class Flow {
 public:
  explicit Flow(const Routine& routine);

  bool dominates(BlockId a, BlockId b) const;
  bool contains(LoopId loop, BlockId block) const;
  // Whether each whole trip of `loop` passes `block` exactly once.
  bool once_a_trip(LoopId loop, BlockId block) const;
  bool has_cycle() const { return !loops.empty() || !reducible; }

  // The part of `successors` that leads to `marked` blocks.
  Edges edges_into(const std::vector<bool>& marked) const;
  // Each block's nearest post-dominator over `edges`, a subset of `successors`; kNoBlock for the exit. A
  // loop that nothing leaves counts as left at its header.
  std::vector<BlockId> post_dominators(const Edges& edges) const;

  Edges successors;
  Edges predecessors;
  std::vector<BlockId> order;      // Reverse post-order.
  std::vector<BlockId> dominator;  // The nearest, by block. The entry's is itself.
  std::vector<Loop> loops;         // Inner ones come before outer ones.
  std::vector<LoopId> loop_of;     // The innermost, by block.
  bool reducible = true;           // If not, some cycles are not among `loops`.

 private:
  void number_dominator_tree();
  void find_loop(BlockId header);
  void list_loop_blocks();

  std::vector<uint32_t> rank_;  // In `order`.
  // A block dominates those whose first_ lies in [its first_, its first_ + its size_).
  std::vector<uint32_t> first_;
  std::vector<uint32_t> size_;
};

// Marks all that `edges` lead to from the marked blocks, through blocks that `passes` accepts.
template <class Passes>
void spread(std::vector<bool>& marked, const Edges& edges, Passes&& passes) {
  std::vector<BlockId> work;
  for (BlockId block = 0; block < marked.size(); ++block)
    if (marked[block]) work.push_back(block);
  while (!work.empty()) {
    const BlockId block = work.back();
    work.pop_back();
    for (const BlockId other : edges[block]) {
      if (marked[other] || !passes(other)) continue;
      marked[other] = true;
      work.push_back(other);
    }
  }
}

}  // namespace hkc::ptx
