#include "ptx-inject/analysis/control/cycles.h"

#include <algorithm>

namespace hkc::ptx {
namespace {

using BlockSet = std::unordered_set<BlockId>;

// The blocks among `allowed` that `edges` lead to from `start`, in one step or more.
BlockSet reached_within(const BlockSet& allowed, const Edges& edges, BlockId start) {
  BlockSet reached;
  for (std::vector<BlockId> work{start}; !work.empty();) {
    const BlockId block = work.back();
    work.pop_back();
    for (const BlockId other : edges[block])
      if (allowed.contains(other) && reached.insert(other).second) work.push_back(other);
  }
  return reached;
}

Cycle cycle_of(const Flow& flow, const Loop& loop, BlockSet members) {
  Cycle cycle{.members = std::move(members)};
  const auto is_member = [&](BlockId block) { return cycle.contains(block); };
  std::ranges::copy_if(loop.blocks, std::back_inserter(cycle.blocks), is_member);
  std::ranges::copy_if(loop.latches, std::back_inserter(cycle.latches), is_member);
  std::ranges::copy_if(cycle.blocks, std::back_inserter(cycle.exits), [&](BlockId block) {
    return !std::ranges::all_of(flow.successors[block], is_member);
  });
  return cycle;
}

}  // namespace

std::vector<Cycle> cycles_of(const Flow& flow, LoopId loop) {
  const Loop& whole = flow.loops[loop];
  std::vector<Cycle> cycles;
  for (BlockSet members(whole.blocks.begin(), whole.blocks.end()); members.contains(whole.header);) {
    const Cycle& cycle = cycles.emplace_back(cycle_of(flow, whole, members));
    if (cycle.exits.empty()) break;
    for (const BlockId exit : cycle.exits) members.erase(exit);
    members = reached_within(reached_within(members, flow.successors, whole.header), flow.predecessors,
                             whole.header);
  }
  return cycles;
}

bool is_on_each_trip(const Flow& flow, const Cycle& cycle, BlockId block) {
  return std::ranges::all_of(cycle.latches, [&](BlockId latch) { return flow.dominates(block, latch); });
}

}  // namespace hkc::ptx
