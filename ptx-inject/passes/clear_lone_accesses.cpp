#include <algorithm>

#include "ptx-inject/analysis/pointers.h"
#include "ptx-inject/passes/passes.h"

namespace hkc::ptx {
namespace {

bool is_access(const Instruction& instruction) {
  return instruction.is("ld") || instruction.is("st") || instruction.is("atom") || instruction.is("red");
}

bool may_be_shared(const Instruction& access, const Pointers& pointers) {
  if (access.space()) return access.space() == Space::shared;
  const RegisterId base = access.operands[access.has_result() ? 1 : 0].reg;
  if (base == kNoRegister || pointers.stored || pointers.passed) return true;
  const Origin origin = pointers.of(base);
  return origin.kind != Origin::Kind::plain &&
         (origin.kind != Origin::Kind::pointer || origin.variable->space == Space::shared);
}

// The blocks that a lane can run before or after one of `marked`, or as part of it, without meeting its warp.
std::vector<bool> in_reach_of(const std::vector<bool>& marked, const Registers& registers) {
  const Flow& flow = registers.flow;
  const auto meets = [&](BlockId block) {
    const std::vector<Instruction>& code = registers.routine.blocks[block].code;
    return !code.empty() && (code.front().any(kBarrier) || registers.meets_whole_warp(code.front()));
  };
  std::vector<bool> after = marked;
  spread(after, flow.successors, [&](BlockId block) { return !meets(block); });
  // A meeting is at its block's start, so the block is in reach of what follows it, and those before it are
  // not.
  Edges back = flow.predecessors;
  for (const BlockId block : flow.order)
    if (meets(block)) back[block].clear();
  std::vector<bool> reach = marked;
  spread(reach, back, [](BlockId) { return true; });
  for (const BlockId block : flow.order) reach[block] = reach[block] || after[block];
  return reach;
}

}  // namespace

void clear_lone_accesses(Program& program) {
  Routine& kernel = program.kernel;
  const auto counts_on_step = [](const Instruction& each) {
    return each.any(kCollective) && is_access(each);
  };
  if (!(kernel.traits & kCollective) || std::ranges::none_of(kernel.blocks, [&](const Block& block) {
        return std::ranges::any_of(block.code, counts_on_step);
      }))
    return;
  const Flow flow(kernel);
  const Registers registers(kernel, flow);
  const Pointers pointers(program, registers);
  std::vector<bool> reads(kernel.blocks.size());
  std::vector<bool> writes(kernel.blocks.size());
  for (const BlockId block : flow.order) {
    for (const Instruction& access : kernel.blocks[block].code) {
      if (!is_access(access) || !may_be_shared(access, pointers)) continue;
      if (!access.is("st")) reads[block] = true;
      if (!access.is("ld")) writes[block] = true;
    }
  }
  const std::vector<bool> near_read = in_reach_of(reads, registers);
  const std::vector<bool> near_write = in_reach_of(writes, registers);
  for (const BlockId block : flow.order) {
    for (Instruction& access : kernel.blocks[block].code) {
      if (!counts_on_step(access)) continue;
      const bool has_partner = access.is("st") ? near_read[block] : near_write[block];
      if (!has_partner || !may_be_shared(access, pointers)) access.traits &= ~kCollective;
    }
  }
}

}  // namespace hkc::ptx
