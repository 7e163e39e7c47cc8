#include "ptx-inject/analysis/values/invariants.h"

#include <algorithm>
#include <unordered_set>

namespace hkc::ptx {
namespace {

constexpr unsigned kMostSteps = 24;

// Division costs more than a load, and a second copy of floating-point arithmetic might be fused otherwise.
bool is_worth_repeating(const Instruction& instruction) {
  if (!instruction.any(kPure) || instruction.is("div") || instruction.is("rem")) return false;
  return instruction.is("mov") || instruction.is("cvt") || instruction.is("setp") ||
         !is_floating(instruction);
}

}  // namespace

bool loads_kernel_parameter(const Routine& kernel, const Instruction& load) {
  if (!load.is("ld") || load.space() != Space::param) return false;
  const std::string& name = load.operands.back().name;
  return name.empty() || std::ranges::count(kernel.head.parameters, name, &Variable::name) != 0;
}

Invariants::Invariants(const Registers& registers) : registers_(registers), steps_(registers.count()) {
  for (const BlockId block : registers.flow.order) {
    for (const Instruction& instruction : registers.routine.blocks[block].code) {
      const unsigned steps = steps_for(instruction);
      if (steps != 0) for_each_result(instruction, [&](RegisterId reg) { steps_[reg] = steps; });
    }
  }
}

// Only at a fixed address: the copy may run where the instruction itself would not have.
bool Invariants::reads_fixed_memory(const Instruction& instruction) const {
  if (!instruction.is("ld") || instruction.operands.size() != 2) return false;
  if (instruction.space() != Space::constant && !loads_kernel_parameter(registers_.routine, instruction))
    return false;
  const RegisterId base = instruction.operands[1].reg;
  const Instruction* address = base == kNoRegister ? nullptr : registers_.only_write(base);
  return base == kNoRegister || (address && address->is("mov") && names_symbol(address->operands.back()));
}

unsigned Invariants::steps_for(const Instruction& instruction) const {
  bool possible = !instruction.guard && instruction.has_result();
  unsigned steps = 1;
  for_each_result(instruction, [&](RegisterId reg) { possible &= registers_.writes(reg).size() == 1; });
  for_each_source(instruction, [&](const Operand& operand) {
    if (operand.kind == Operand::Kind::special) possible &= is_stable_special(operand.name);
    if (operand.reg == kNoRegister) return;
    possible &= contains(operand.reg);
    steps += steps_[operand.reg];
  });
  possible = possible && steps <= kMostSteps;
  return possible && (is_worth_repeating(instruction) || reads_fixed_memory(instruction)) ? steps : 0;
}

std::vector<Instruction> Invariants::rematerialize(const std::vector<RegisterId>& wanted) const {
  std::vector<Instruction> steps;
  std::unordered_set<const Instruction*> taken;
  const auto compute = [&](RegisterId reg, const auto& self) -> void {
    const Instruction* write = registers_.only_write(reg);
    if (!taken.insert(write).second) return;
    for_each_input(*write, [&](RegisterId input) { self(input, self); });
    steps.push_back(*write);
  };
  for (const RegisterId reg : wanted) compute(reg, compute);
  return steps;
}

}  // namespace hkc::ptx
