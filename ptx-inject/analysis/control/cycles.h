// The ways round a loop. Compilers give one header to loops that start at the same place, such as a spin lock
// and the counted loop that it opens, so one Loop may stand for several of the source's.
#pragma once

#include <unordered_set>
#include <vector>

#include "ptx-inject/analysis/control/flow.h"

namespace hkc::ptx {

struct Cycle {
  std::vector<BlockId> blocks;  // In Flow::order, so the loop's header is the first.
  std::vector<BlockId> latches;
  std::vector<BlockId> exits;
  std::unordered_set<BlockId> members;

  bool contains(BlockId block) const { return members.contains(block); }
};

// The whole loop; then the part of it that can repeat without coming to any of its exits; then the same part
// of that, and so on.
std::vector<Cycle> cycles_of(const Flow& flow, LoopId loop);

bool is_on_each_trip(const Flow& flow, const Cycle& cycle, BlockId block);

}  // namespace hkc::ptx
