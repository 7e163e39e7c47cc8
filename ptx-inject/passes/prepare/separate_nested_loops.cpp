#include <algorithm>

#include "ptx-inject/analysis/values/registers.h"
#include "ptx-inject/passes/passes.h"

// `for (...) { do { a } while (x); b }` may come as one header with two back edges. ptxas takes it apart
// again, and joins the warp's lanes before b. It could not once both edges led to one poll.
namespace hkc::ptx {
namespace {

constexpr size_t kMostLatches = 4;  // More are the ways of one loop, and would nest too deeply.

bool may_share_headers(const Routine& routine) {
  std::vector<unsigned> entries(routine.blocks.size());
  for (const Block& block : routine.blocks) for_each_edge(block, [&](BlockId target) { ++entries[target]; });
  for (BlockId id = 0; id < routine.blocks.size(); ++id) {
    bool may = false;
    for_each_edge(routine.blocks[id], [&](BlockId target) { may |= target <= id && entries[target] > 2; });
    if (may) return true;
  }
  return false;
}

bool meets_others(const Block& block) {
  return std::ranges::any_of(block.code,
                             [](const Instruction& each) { return each.any(kBarrier) || member_mask(each); });
}

// Whether a thread goes the same way at `latch` on every trip.
bool branches_steadily(const Registers& registers, LoopId loop, BlockId latch) {
  const auto is_steady = [&](RegisterId reg) {
    return std::ranges::none_of(registers.writes(reg),
                                [&](Position write) { return registers.flow.contains(loop, write.block); });
  };
  const RegisterId condition = registers.routine.blocks[latch].condition.reg;
  if (condition == kNoRegister) return false;
  if (is_steady(condition)) return true;
  const Instruction* compare = registers.only_write(condition);
  bool has_steady_inputs = compare && compare->is("setp");
  if (has_steady_inputs)
    for_each_input(*compare, [&](RegisterId reg) { has_steady_inputs &= is_steady(reg); });
  return has_steady_inputs;
}

// Whether what follows `latch` is only the end of a trip that some threads skip, as in
// `for (;;) { ...; __syncthreads(); if (threadIdx.x == 0) store(); }`. As an inner loop, the part with the
// barrier would seem to be left by one thread and not by the others.
bool skips_end_of_trip(const Registers& registers, LoopId loop, BlockId latch) {
  const auto meets_before = [&](BlockId block) {
    return registers.flow.dominates(block, latch) && meets_others(registers.routine.blocks[block]);
  };
  return branches_steadily(registers, loop, latch) &&
         std::ranges::any_of(registers.flow.loops[loop].blocks, meets_before);
}

void merge_latches(Routine& routine, const Loop& loop) {
  int64_t last = 0;
  for (const BlockId block : loop.blocks) last = std::max(last, routine.blocks[block].place);
  const BlockId merged = routine.add_block(last + 1, loop.header);
  for (const BlockId latch : loop.latches) routine.blocks[latch].retarget(loop.header, merged);
}

void add_headers(Routine& routine, const Flow& flow, const Loop& loop) {
  BlockId header = loop.header;
  for (auto last = loop.latches.begin(); last + 1 != loop.latches.end(); ++last) {
    const auto comes_after = [&](BlockId latch) { return flow.dominates(*last, latch); };
    if (!std::all_of(last + 1, loop.latches.end(), comes_after)) continue;
    const BlockId outer = routine.add_block(routine.blocks[header].place - 1, header);
    for (const BlockId source : flow.predecessors[loop.header])
      if (std::find(loop.latches.begin(), last + 1, source) == last + 1)
        routine.blocks[source].retarget(header, outer);
    header = outer;
  }
}

void separate_in(Routine& routine) {
  if (!may_share_headers(routine)) return;
  const Flow flow(routine);
  const Registers registers(routine, flow);
  std::vector<bool> is_one_loop(flow.loops.size());
  for (LoopId id = 0; id < flow.loops.size(); ++id) {
    const std::vector<BlockId>& latches = flow.loops[id].latches;
    is_one_loop[id] = latches.size() > 1 && skips_end_of_trip(registers, id, latches[0]);
  }
  for (LoopId id = 0; id < flow.loops.size(); ++id) {
    if (is_one_loop[id]) {
      merge_latches(routine, flow.loops[id]);
    } else if (flow.loops[id].latches.size() <= kMostLatches) {
      add_headers(routine, flow, flow.loops[id]);
    }
  }
}

}  // namespace

void separate_nested_loops(Program& program) { for_each_routine(program, separate_in); }

}  // namespace hkc::ptx
