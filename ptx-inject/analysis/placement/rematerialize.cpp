#include "ptx-inject/analysis/placement/rematerialize.h"

#include <algorithm>
#include <set>

namespace hkc::ptx {

// Each register involved has one write, and these come in order on every path to the site. So no input can
// have changed since the result was computed.
std::vector<Instruction> rematerialize_derived(const Registers& registers, const Invariants& invariants,
                                               Site& site, std::vector<RegisterId>& recomputed) {
  std::set<RegisterId> settled;
  for (const SavedRegister& saved : site.saved) {
    if (!saved.base.empty() || !registers.only_write(saved.reg)) continue;
    const BlockId block = registers.writes(saved.reg)[0].block;
    if (block != site.block && registers.flow.dominates(block, site.block)) settled.insert(saved.reg);
  }
  const auto comes_before = [&](RegisterId a, RegisterId b) {
    return registers.writes(a)[0] != registers.writes(b)[0] &&
           registers.precedes(registers.writes(a)[0], registers.writes(b)[0]);
  };
  std::vector<RegisterId> derived;
  for (const RegisterId reg : settled) {
    const Instruction& write = *registers.only_write(reg);
    bool follows = write.any(kPure) && !is_floating(write) && !write.is("mov") && !write.is("div") &&
                   !write.is("rem") && is_register(write.operands[0]);
    for_each_source(write, [&](const Operand& source) {
      follows &= source.kind == Operand::Kind::integer ||
                 (is_register(source) && (invariants.contains(source.reg) ||
                                          (settled.contains(source.reg) && comes_before(source.reg, reg))));
    });
    if (follows) derived.push_back(reg);
  }
  std::erase_if(site.saved,
                [&](const SavedRegister& saved) { return std::ranges::binary_search(derived, saved.reg); });
  std::ranges::sort(derived, comes_before);
  std::vector<Instruction> steps;
  for (const RegisterId reg : derived) {
    for_each_input(steps.emplace_back(*registers.only_write(reg)), [&](RegisterId input) {
      if (invariants.contains(input)) recomputed.push_back(input);
    });
  }
  return steps;
}

}  // namespace hkc::ptx
