#include "ptx-inject/analysis/meetings.h"

#include <algorithm>

namespace hkc::ptx {

Meetings::Meetings(const Registers& registers, const Uniformity& uniformity)
    : flow_(registers.flow), uniformity_(uniformity), traits_(flow_.successors.size()) {
  if (!(registers.routine.traits & (kBarrier | kCollective))) return;
  join_ = flow_.post_dominators(flow_.successors);
  for (const BlockId block : flow_.order)
    for (const Instruction& instruction : registers.routine.blocks[block].code)
      traits_[block] |= instruction.traits;
}

std::optional<BlockId> Meetings::barrier_straight_after(BlockId block) const {
  while (!(traits_[block] & (kBarrier | kCollective)) && flow_.successors[block].size() == 1) {
    block = flow_.successors[block][0];
    if (flow_.predecessors[block].size() != 1) return std::nullopt;
  }
  return traits_[block] & kBarrier ? std::optional(block) : std::nullopt;
}

// The blocks from whose start a thread gets to `header` with no barrier in between.
std::unordered_set<BlockId> Meetings::leading_to(BlockId header) const {
  std::unordered_set<BlockId> found{header};
  for (std::vector<BlockId> work{header}; !work.empty();)
    for (const BlockId block : std::exchange(work, {}))
      for (const BlockId source : flow_.predecessors[block])
        if (!(traits_[source] & kBarrier) && found.insert(source).second) work.push_back(source);
  return found;
}

void Meetings::explore(std::vector<BlockId> starts, BlockId until, Traits waits, Horizon& horizon) const {
  std::unordered_set<BlockId> seen{until};
  while (!starts.empty()) {
    for (const BlockId block : std::exchange(starts, {})) {
      if (!seen.insert(block).second) continue;
      if (traits_[block] & waits) {
        horizon.stops.push_back(block);
      } else {
        horizon.passed.insert(block);
        starts.insert(starts.end(), flow_.successors[block].begin(), flow_.successors[block].end());
      }
    }
  }
}

Horizon Meetings::horizon(LoopId loop, Traits waits) const {
  const BlockId header = flow_.loops[loop].header;
  const std::unordered_set<BlockId> leads_here = leading_to(header);
  std::vector<BlockId> onward{header};
  Horizon horizon;
  // The stopped thread went from `fork` to `taken`, and others may have gone to `other`. If they too are on
  // their way here, all that counts is what they meet before the two ways join.
  for (const BlockId taken : leads_here) {
    for (const BlockId fork : flow_.predecessors[taken]) {
      if (uniformity_.branches_alike(fork)) continue;
      for (const BlockId other : flow_.successors[fork]) {
        if (other == taken) continue;
        if (leads_here.contains(other) && join_[fork] != kNoBlock) {
          explore({other}, join_[fork], waits, horizon);
        } else {
          onward.push_back(other);
        }
      }
    }
  }
  explore(std::move(onward), kNoBlock, waits, horizon);
  std::ranges::sort(horizon.stops);
  horizon.stops.erase(std::unique(horizon.stops.begin(), horizon.stops.end()), horizon.stops.end());
  return horizon;
}

}  // namespace hkc::ptx
