#include "ptx-inject/analysis/placement/spins.h"

#include <algorithm>

#include "ptx-inject/analysis/threads/waits.h"

namespace hkc::ptx {
namespace {

template <class Test>
std::vector<bool> blocks_where(const Registers& registers, Test&& test) {
  std::vector<bool> marked(registers.flow.successors.size());
  for (const BlockId block : registers.flow.order)
    marked[block] = std::ranges::any_of(registers.routine.blocks[block].code, test);
  return marked;
}

// Threads that meet on each trip of a loop leave it together.
std::vector<bool> find_ahead(const Flow& flow, const std::vector<LoopId>& waiting,
                             const std::vector<bool>& meets) {
  std::vector<bool> ahead(meets.size());
  for (const LoopId loop : waiting) {
    const std::vector<BlockId>& blocks = flow.loops[loop].blocks;
    if (std::ranges::any_of(blocks, [&](BlockId id) { return meets[id] && flow.once_a_trip(loop, id); }))
      continue;
    for (const BlockId block : blocks) ahead[block] = true;
  }
  spread(ahead, flow.successors, [&](BlockId block) { return !meets[block]; });
  return ahead;
}

bool may_store(const Instruction& instruction) {
  return instruction.is_instruction() && !instruction.any(kPure | kBarrier) && !member_mask(instruction) &&
         !instruction.is("ld") && !instruction.is("ret");
}

}  // namespace

SpinLoops::SpinLoops(const Program& program, const Registers& registers) : flow_(registers.flow) {
  const std::vector<LoopId> waiting = find_loops_that_watch_memory(program, registers);
  for (const Loop& loop : flow_.loops) may_wait_.push_back(loop.exits.empty());
  for (const LoopId loop : waiting) may_wait_[loop] = true;
  const std::vector<bool> barriers =
      blocks_where(registers, [](const Instruction& instruction) { return instruction.any(kBarrier); });
  ahead_of_cta_ = find_ahead(flow_, waiting, barriers);
  ahead_of_warp_ = find_ahead(flow_, waiting, blocks_where(registers, [&](const Instruction& instruction) {
                                return instruction.any(kBarrier) || registers.meets_whole_warp(instruction);
                              }));
  may_store_ = blocks_where(registers, may_store);
  for (const BlockId block : flow_.order) may_store_[block] = may_store_[block] && !barriers[block];
  spread(may_store_, flow_.predecessors, [&](BlockId block) { return !barriers[block]; });
}

bool SpinLoops::may_add_barrier(BlockId block) const {
  return !may_store_[block] || std::ranges::none_of(flow_.predecessors[block],
                                                    [&](BlockId source) { return ahead_of_cta_[source]; });
}

bool SpinLoops::may_add_vote(LoopId loop, Group group) const {
  const std::vector<bool>& ahead = group == Group::cta ? ahead_of_cta_ : ahead_of_warp_;
  return std::ranges::none_of(flow_.loops[loop].latches, [&](BlockId latch) { return ahead[latch]; });
}

}  // namespace hkc::ptx
