#include <algorithm>

#include "ptx-inject/analysis/control/flow.h"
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

void separate_in(Routine& routine) {
  if (!may_share_headers(routine)) return;
  const Flow flow(routine);
  for (const Loop& loop : flow.loops) {
    if (loop.latches.size() > kMostLatches) continue;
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
}

}  // namespace

void separate_nested_loops(Program& program) { for_each_routine(program, separate_in); }

}  // namespace hkc::ptx
