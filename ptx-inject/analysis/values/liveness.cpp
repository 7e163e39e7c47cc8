#include "ptx-inject/analysis/values/liveness.h"

namespace hkc::ptx {

LiveSets find_live(const Registers& registers, const std::vector<bool>& wanted,
                   const std::function<bool(RegisterId, Position)>& counts) {
  LiveSets live(wanted.size());
  // Each of these holds the last register for which it was true of a block.
  std::vector<RegisterId> is_live(wanted.size(), kNoRegister);
  std::vector<RegisterId> is_overwritten(wanted.size(), kNoRegister);
  std::vector<uint32_t> first_overwrite(wanted.size());
  std::vector<BlockId> work;

  for (RegisterId reg = 0; reg < registers.count(); ++reg) {
    for (const Position write : registers.writes(reg)) {
      if (registers.at(write).guard || is_overwritten[write.block] == reg) continue;
      is_overwritten[write.block] = reg;
      first_overwrite[write.block] = write.index;
    }
    const auto make_live = [&](BlockId block) {
      if (std::exchange(is_live[block], reg) == reg) return;
      if (wanted[block]) live[block].push_back(reg);
      work.push_back(block);
    };
    for (const Position read : registers.reads(reg)) {
      const bool comes_from_outside =
          is_overwritten[read.block] != reg || first_overwrite[read.block] >= read.index;
      if (comes_from_outside && counts(reg, read)) make_live(read.block);
    }
    while (!work.empty()) {
      const BlockId block = work.back();
      work.pop_back();
      for (const BlockId source : registers.flow.predecessors[block])
        if (is_overwritten[source] != reg) make_live(source);
    }
  }
  return live;
}

}  // namespace hkc::ptx
