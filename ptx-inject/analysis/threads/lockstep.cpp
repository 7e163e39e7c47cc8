#include "ptx-inject/analysis/threads/lockstep.h"

#include <algorithm>

#include "ptx-inject/analysis/values/pointers.h"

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

// The blocks that a lane can run before or after one that has `accesses`, without meeting its warp.
std::vector<bool> beside(const std::vector<uint32_t>& accesses, const Registers& registers) {
  const Flow& flow = registers.flow;
  const auto meets = [&](BlockId block) {
    const std::vector<Instruction>& code = registers.routine.blocks[block].code;
    return !code.empty() && (code.front().any(kBarrier) || registers.meets_whole_warp(code.front()));
  };
  // A barrier or collective is at its block's start, so it cuts the edges that lead there.
  Edges onward(accesses.size());
  Edges back(accesses.size());
  std::vector<bool> after(accesses.size());
  std::vector<bool> before(accesses.size());
  for (const BlockId block : flow.order) {
    for (const BlockId target : flow.successors[block]) {
      if (meets(target)) continue;
      onward[block].push_back(target);
      back[target].push_back(block);
      if (accesses[block] != 0) after[target] = true;
      if (accesses[target] != 0) before[block] = true;
    }
  }
  spread(after, onward, [](BlockId) { return true; });
  spread(before, back, [](BlockId) { return true; });
  for (const BlockId block : flow.order) after[block] = after[block] || before[block];
  return after;
}

}  // namespace

void relax_volatile_accesses(Program& program) {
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
  std::vector<uint32_t> accesses(kernel.blocks.size());
  std::vector<uint32_t> writes(kernel.blocks.size());
  for (const BlockId block : flow.order) {
    for (const Instruction& access : kernel.blocks[block].code) {
      if (!is_access(access) || !may_be_shared(access, pointers)) continue;
      ++accesses[block];
      writes[block] += !access.is("ld");
    }
  }
  const std::vector<bool> near_access = beside(accesses, registers);
  const std::vector<bool> near_write = beside(writes, registers);
  for (const BlockId block : flow.order) {
    for (Instruction& access : kernel.blocks[block].code) {
      if (!counts_on_step(access)) continue;
      const bool has_partner = access.is("ld") ? near_write[block] || writes[block] > 0
                                               : near_access[block] || accesses[block] > 1;
      if (!has_partner || !may_be_shared(access, pointers)) access.traits &= ~kCollective;
    }
  }
}

}  // namespace hkc::ptx
