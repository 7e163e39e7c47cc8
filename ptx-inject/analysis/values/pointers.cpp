#include "ptx-inject/analysis/values/pointers.h"

#include <algorithm>
#include <array>
#include <bit>

namespace hkc::ptx {
namespace {

constexpr uint64_t kMostAlignment = 128;  // More could take much shared memory for padding.
constexpr Origin kPlain{Origin::Kind::plain};
constexpr Origin kUnknown{Origin::Kind::unknown};

bool is_plain(Origin origin) { return origin.kind == Origin::Kind::plain; }
bool is_pointer(Origin origin) { return origin.kind == Origin::Kind::pointer; }

Origin sum(Origin a, Origin b) {
  if (is_plain(a)) return b;
  return is_plain(b) ? a : kUnknown;
}

// cvta, either way.
Origin converted(const Instruction& instruction, Origin from) {
  if (instruction.space() == Space::global) return is_plain(from) ? kPlain : kUnknown;
  const bool to_window = instruction.has("to");
  if (!is_pointer(from) || from.generic != to_window || from.variable->space != instruction.space())
    return kUnknown;
  return {Origin::Kind::pointer, !to_window, from.variable};
}

// cvt. An address within a window fits in 32 bits.
Origin resized(const Instruction& instruction, Origin from) {
  const auto is_wide = [&](unsigned index) {
    return size_of(instruction.type(index).value_or(Type::b8)) >= 4;
  };
  const bool keeps = is_wide(0) && is_wide(1) && !is_floating(instruction) && !instruction.has("sat");
  return keeps && !from.generic ? from : kUnknown;
}

// Whether an instruction treats an address as a whole, and takes no interest in its bits.
bool moves_address(const Instruction& instruction) {
  if (instruction.is("cvt") && size_of(instruction.type().value_or(Type::b8)) < 4) return false;
  constexpr std::array kOpcodes{"mov", "cvt", "cvta", "selp", "setp", "add",
                                "sub", "mad", "min",  "max",  "not",  "neg"};
  return std::ranges::any_of(kOpcodes, [&](const char* opcode) { return instruction.is(opcode); });
}

}  // namespace

Pointers::Pointers(const Program& program, const Registers& registers)
    : registers_(registers), origins_(registers.count()) {
  const Function& head = registers.routine.head;
  for (const auto& [name, variable] : program.variables) variables_[name] = &variable;
  for (const auto* list : {&head.results, &head.parameters, &head.variables})
    for (const Variable& variable : *list) variables_[variable.name] = &variable;
  propagate();
  find_escapes();
  find_rounded_address();
}

Origin Pointers::of(const Operand& operand) {
  if (operand.kind == Operand::Kind::reg)
    return registers_.writes(operand.reg).empty() ? kPlain : origins_[operand.reg];
  if (operand.kind == Operand::Kind::symbol) {
    const auto found = variables_.find(operand.name);
    if (found == variables_.end() || found->second->space == Space::global) return kPlain;
    return {Origin::Kind::pointer, false, found->second};
  }
  Origin origin = kPlain;
  if (operand.kind != Operand::Kind::vector) return origin;
  for (const Operand& element : operand.elements) {
    const Origin part = of(element);
    if (part.kind == Origin::Kind::unset) return part;
    if (!is_plain(part)) origin = kUnknown;
  }
  return origin;
}

Origin Pointers::meet(Origin a, Origin b) {
  if (a.kind == Origin::Kind::unset) return b;
  if (b.kind == Origin::Kind::unset || a == b) return a;
  if (!is_pointer(a) || !is_pointer(b) || a.generic != b.generic || a.variable->space != b.variable->space ||
      is_dynamic_shared(*a.variable) != is_dynamic_shared(*b.variable))
    return kUnknown;
  if (!is_dynamic_shared(*a.variable)) mixed.insert(a.variable->space);
  return a;
}

// and, or and xor with a constant, where the variable's alignment settles the outcome.
Origin Pointers::masked(const Instruction& instruction, Origin pointer, const Operand& mask) {
  const std::optional<int64_t> literal = registers_.constant(mask);
  if (!literal || !is_pointer(pointer)) return kUnknown;
  const int64_t bits = instruction.type() == Type::b64 ? *literal : static_cast<int32_t>(*literal);
  const auto is_low = [&](int64_t value) { return value >= 0 && value < pointer.variable->alignment(); };
  if (!instruction.is("and")) return is_low(bits) ? pointer : kUnknown;
  if (is_low(bits)) return kPlain;
  if (is_low(~bits)) return pointer;
  if (const uint64_t low_bits = bits < 0 ? ~bits : bits;
      low_bits < kMostAlignment && pointer.variable->space == Space::shared) {
    uint32_t& wanted = wanted_alignments[pointer.variable->name];
    wanted = std::max<uint32_t>(wanted, std::bit_ceil(low_bits + 1));
  }
  return kUnknown;
}

Origin Pointers::result_of(const Instruction& instruction) {
  const std::vector<Operand>& operands = instruction.operands;
  const bool computes = instruction.any(kPure) || !instruction.any(~kNoResult);
  if (!computes || instruction.is("ld") || instruction.is("isspacep")) return kPlain;
  Origin sources[3] = {kPlain, kPlain, kPlain};
  bool all_plain = true;
  for (size_t i = 1; i < operands.size(); ++i) {
    const Origin origin = of(operands[i]);
    if (origin.kind == Origin::Kind::unset) return origin;
    all_plain &= is_plain(origin);
    sources[std::min<size_t>(i, 3) - 1] = origin;
  }
  const auto [a, b, c] = sources;
  if (instruction.is("cvta")) return converted(instruction, a);
  if (all_plain) return kPlain;
  if (instruction.is("setp"))
    return a.kind == Origin::Kind::unknown || b.kind == Origin::Kind::unknown ? kUnknown : c;
  if (!is_register(operands[0]) || !instruction.any(kPure) || operands.size() > 4) return kUnknown;
  if (instruction.is("mov")) return a;
  if (instruction.is("cvt")) return resized(instruction, a);
  if (instruction.is("selp")) return is_plain(c) ? meet(a, b) : kUnknown;
  if (is_floating(instruction) || instruction.has("sat")) return kUnknown;
  if (instruction.is("add")) return sum(a, b);
  if (instruction.is("sub") && is_plain(b)) return a;
  if (instruction.is("sub")) return is_pointer(meet(a, b)) ? kPlain : kUnknown;
  if (instruction.is("mad")) return is_plain(a) && is_plain(b) ? c : kUnknown;
  if (instruction.is("min") || instruction.is("max")) return meet(a, b);
  if ((instruction.is("and") || instruction.is("or") || instruction.is("xor")) && operands.size() == 3)
    return masked(instruction, a, operands[2]);
  return kUnknown;
}

void Pointers::propagate() {
  std::vector<RegisterId> changed;
  const auto evaluate = [&](const Instruction& instruction, bool is_first_time) {
    if (!instruction.has_result()) return;
    const Origin result = result_of(instruction);
    for_each_result(instruction, [&](RegisterId reg) {
      const Origin merged = meet(origins_[reg], result);
      if (merged == std::exchange(origins_[reg], merged)) return;
      // The first round goes in order, so it will get to the readers of a register that is written once.
      const std::span<const Position> writes = registers_.writes(reg);
      const std::span<const Position> reads = registers_.reads(reg);
      const bool will_be_read =
          is_first_time && writes.size() == 1 && !reads.empty() && registers_.precedes(writes[0], reads[0]);
      if (!will_be_read) changed.push_back(reg);
    });
  };
  for (const BlockId block : registers_.flow.order)
    for (const Instruction& instruction : registers_.routine.blocks[block].code) evaluate(instruction, true);
  while (!changed.empty())
    for (const RegisterId reg : std::exchange(changed, {}))
      for (const Position read : registers_.reads(reg))
        if (!registers_.is_branch(read)) evaluate(registers_.at(read), false);
}

bool Pointers::is_local_store(const Instruction& store) const {
  if (!store.is("st") || store.operands.empty()) return false;
  const RegisterId base = store.operands[0].reg;
  const Variable* target = base != kNoRegister ? origins_[base].variable : nullptr;
  return store.space() == Space::local || (target && target->space == Space::local);
}

bool Pointers::takes_bare_shared_address(const Instruction& instruction) {
  const std::vector<Operand>& operands = instruction.operands;
  if (instruction.space() != Space::shared || operands.empty()) return false;
  if (instruction.is("cvta")) return !instruction.has("to") && is_plain(of(operands.back()));
  const auto address = std::ranges::find(operands, Operand::Kind::address, &Operand::kind);
  return address != operands.end() && address->name.empty() &&
         (address->reg == kNoRegister || is_plain(origins_[address->reg]));
}

// Origins are not enough for this: an unknown one has forgotten its variable.
void Pointers::find_rounded_address() {
  std::vector<bool> is_followed(origins_.size());
  std::vector<RegisterId> work;
  const auto follow = [&](const Instruction& instruction) {
    if (!instruction.any(kPure)) return;
    if (!moves_address(instruction) && result_of(instruction).kind == Origin::Kind::unknown)
      placed = &instruction;
    for_each_result(instruction, [&](RegisterId reg) {
      if (!is_followed[reg] && !is_plain(origins_[reg])) work.push_back(reg);
      is_followed[reg] = true;
    });
  };
  for_each_instruction(registers_.routine, [&](const Instruction& instruction) {
    for (const Operand& operand : instruction.operands) {
      const Variable* variable = operand.kind == Operand::Kind::symbol ? of(operand).variable : nullptr;
      if (variable && (variable->space == Space::local || variable->space == Space::shared) &&
          instruction.has_result())
        follow(instruction);
    }
  });
  while (!work.empty())
    for (const RegisterId reg : std::exchange(work, {}))
      for (const Position read : registers_.reads(reg))
        if (!registers_.is_branch(read) && registers_.at(read).has_result()) follow(registers_.at(read));
}

void Pointers::find_escapes() {
  for (const BlockId block : registers_.flow.order) {
    const Instruction* argument = nullptr;
    bool is_constant_argument = false;
    for (const Instruction& instruction : registers_.routine.blocks[block].code) {
      if (takes_bare_shared_address(instruction)) placed = &instruction;
      if (instruction.any(kPure)) continue;
      const bool is_lasting = (instruction.is("st") || instruction.is("atom")) &&
                              !is_local_store(instruction) && instruction.space() != Space::param &&
                              instruction.space() != Space::shared;
      const Type type = instruction.type().value_or(Type::b8);
      stores_wide |= is_lasting && size_of(type) >= 8 && !is_float(type);
      for (size_t i = instruction.has_result() ? 1 : 0; i < instruction.operands.size(); ++i) {
        const Operand& operand = instruction.operands[i];
        const bool is_list = operand.kind == Operand::Kind::list;
        walk(operand, [&](const Operand& part) {
          if (part.kind != Operand::Kind::reg && (part.kind != Operand::Kind::symbol || is_list)) return;
          const Origin origin = of(part);
          if (origin.kind < Origin::Kind::pointer) return;
          const bool is_argument = is_list || instruction.space() == Space::param;
          (is_argument ? argument : stored) = &instruction;
          if (origin.variable && origin.variable->space != Space::constant) return;
          (is_argument ? is_constant_argument : is_lasting ? stores_constant : lends_constant) = true;
        });
      }
      if (!instruction.any(kCall)) continue;
      const std::string& callee = parts_of_call(instruction).callee->name;
      if (argument && !is_system_call(callee) && !is_math_helper(callee)) {
        passed = argument;
        lends_constant |= is_constant_argument;
      }
      argument = nullptr;
      is_constant_argument = false;
    }
    if (argument) passed = argument;
    lends_constant |= is_constant_argument;
  }
}

}  // namespace hkc::ptx
