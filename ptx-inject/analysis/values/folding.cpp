#include "ptx-inject/analysis/values/folding.h"

#include <algorithm>
#include <map>
#include <unordered_set>

namespace hkc::ptx {
namespace {

// Whether ptxas has to spend an instruction on the result, even if all its operands are in a bank.
bool is_arithmetic(const Instruction& instruction) {
  if (instruction.is("cvt")) return is_floating(instruction) && instruction.type(0) != instruction.type(1);
  return is_floating(instruction) && !instruction.is("mov") && !instruction.is("neg") &&
         !instruction.is("abs") && !instruction.is("selp") && !instruction.is("copysign");
}

class KnownValueFinder {
 public:
  KnownValueFinder(const Registers& registers, const Invariants& invariants)
      : registers_(registers), invariants_(invariants) {}

  Known of(const Operand& operand, Position reader) {
    using Kind = Operand::Kind;
    if (operand.kind == Kind::integer || operand.kind == Kind::f32 || operand.kind == Kind::f64)
      return Known::literal;
    if (operand.kind == Kind::special) {
      if (operand.name.starts_with("%nctaid")) return Known::at_run_time;
      const bool is_position =
          operand.name.starts_with("%tid") || operand.name.starts_with("%ctaid") || operand.name == "%laneid";
      return is_position ? Known::computed : Known::unsure;
    }
    if (operand.reg == kNoRegister) return Known::unsure;
    const std::vector<Position> writes = reaching_writes(registers_, operand.reg, reader);
    if (writes.size() == 1) return result_of(writes[0], operand.reg);
    // A merge with a computed value is one too.
    Known best = Known::unsure;
    for (const Position write : writes) {
      const Known known = result_of(write, operand.reg);
      if (known == Known::computed) return known;
      if (is_unknown_to_compiler(known)) best = Known::at_run_time;
    }
    return best;
  }

 private:
  Known result_of(Position write, RegisterId reg) {
    constexpr size_t kMostSteps = 500;
    const auto [entry, is_new] = results_.try_emplace(&registers_.at(write), Known::unsure);
    if (is_new && results_.size() <= kMostSteps)
      entry->second = registers_.at(write).any(kPure) ? of_operation(write) : of_access(write, reg);
    return entry->second;
  }

  // ptxas may keep local memory in registers, and may inline a call.
  Known of_access(Position write, RegisterId reg) {
    const Instruction& access = registers_.at(write);
    if (access.is("tex") || access.is("tld4") || access.is("atom")) return Known::computed;
    if (!access.is("ld")) return Known::unsure;
    if (access.space() == Space::global || access.space() == Space::shared) return Known::computed;
    if (access.space() != Space::constant && !loads_kernel_parameter(registers_.routine, access))
      return Known::unsure;
    if (invariants_.contains(reg)) return Known::in_bank;
    return of(access.operands[1], write) == Known::computed ? Known::computed : Known::at_run_time;
  }

  Known of_operation(Position write) {
    const Instruction& operation = registers_.at(write);
    const std::vector<Operand>& operands = operation.operands;
    if (operation.is("mov") && operands.size() == 2 && is_register(operands[0]) &&
        operands[1].elements.empty())
      return of(operands[1], write);
    if (operation.is("cvt") && operands.size() == 2 && of(operands[1], write) == Known::literal)
      return Known::literal;
    const bool unpacks = operation.is("mov") && operands.size() == 2 && is_register(operands[1]);
    if (unpacks && of(operands[1], write) == Known::computed) return Known::computed;
    // Of a packed value, one part may be known and the other not.
    if (operation.is("mov") || operation.is("prmt")) return Known::unsure;
    const bool selects = operation.is("selp") || operation.is("slct");
    Known best = Known::unsure;
    for (size_t i = 1; i < operands.size() && best != Known::computed; ++i) {
      const Known known = of(operands[i], write);
      if (!is_unknown_to_compiler(known)) continue;
      const bool is_computed = (known == Known::computed && !(selects && i == 3)) || is_arithmetic(operation);
      best = is_computed ? Known::computed : Known::at_run_time;
    }
    return best;
  }

  const Registers& registers_;
  const Invariants& invariants_;
  std::map<const Instruction*, Known> results_;
};

}  // namespace

std::vector<Position> reaching_writes(const Registers& registers, RegisterId reg, Position reader) {
  const std::span<const Position> all = registers.writes(reg);
  if (all.size() < 2) return {all.begin(), all.end()};
  std::vector<Position> found;
  std::unordered_set<BlockId> seen;
  for (std::vector<Position> work{reader}; !work.empty();) {
    const Position end = work.back();
    work.pop_back();
    bool is_hidden = false;
    for (auto write = all.rbegin(); write != all.rend() && !is_hidden; ++write) {
      if (write->block != end.block || write->index >= end.index) continue;
      if (std::ranges::count(found, *write) == 0) found.push_back(*write);
      is_hidden = !registers.at(*write).guard;
    }
    if (is_hidden) continue;
    for (const BlockId source : registers.flow.predecessors[end.block])
      if (seen.insert(source).second) work.push_back({source, ~uint32_t{0}});
  }
  return found;
}

Known how_known(const Registers& registers, const Invariants& invariants, const Operand& operand,
                Position reader) {
  return KnownValueFinder(registers, invariants).of(operand, reader);
}

}  // namespace hkc::ptx
