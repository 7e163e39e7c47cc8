#include "ptx-inject/passes/prepare/promote_parameters.h"

#include <map>

#include "ptx-inject/ir/builder.h"

namespace hkc::ptx {
namespace {

// One ld.param or st.param, as its scalar parts.
struct Access {
  const Operand* address = nullptr;
  std::vector<Operand> values;
  Type type = Type::b8;
  bool stores = false;

  int64_t offset(size_t part) const { return address->value + static_cast<int64_t>(part * size_of(type)); }
};

std::optional<Access> access_of(const Instruction& instruction) {
  const bool stores = instruction.is("st");
  if ((!stores && !instruction.is("ld")) || instruction.space() != Space::param ||
      instruction.operands.size() != 2 || !instruction.type())
    return std::nullopt;
  const Operand& value = instruction.operands[stores ? 1 : 0];
  return Access{&instruction.operands[stores ? 0 : 1],
                value.kind == Operand::Kind::vector ? value.elements : std::vector{value},
                *instruction.type(), stores};
}

// The bytes of a parameter from one offset on, held in a register.
struct Cell {
  uint32_t bytes = 0;
  Operand reg;
};

class ParameterPromoter {
 public:
  ParameterPromoter(Routine& routine, const std::set<std::string>& names)
      : routine_(routine), names_(names) {}

  void run() {
    for_each_instruction(routine_, [&](const Instruction& instruction) { survey(instruction); });
    for (auto& [name, cells] : cells_) assign_registers(name, cells);
    for (BlockId block = 0; block < routine_.blocks.size(); ++block) {
      Builder code(routine_, block);
      for (Instruction& instruction : std::exchange(routine_.blocks[block].code, {}))
        replace(code, std::move(instruction));
    }
    std::erase_if(routine_.head.variables, [&](const Variable& variable) {
      return names_.contains(variable.name) && !in_memory_.contains(variable.name);
    });
    for (Variable& variable : routine_.head.variables)
      if (in_memory_.contains(variable.name)) variable.space = Space::local;
  }

 private:
  void survey(const Instruction& instruction) {
    const std::optional<Access> access = access_of(instruction);
    if (!access) {
      for_each_operand(instruction, [&](const Operand& operand) {
        if (names_symbol(operand) && names_.contains(operand.name)) in_memory_.insert(operand.name);
      });
    } else if (names_.contains(access->address->name)) {
      for (size_t part = 0; part < access->values.size(); ++part) {
        Cell& cell = cells_[access->address->name][access->offset(part)];
        cell.bytes = std::max(cell.bytes, size_of(access->type));
      }
    }
  }

  void assign_registers(const std::string& name, std::map<int64_t, Cell>& cells) {
    int64_t end = 0;
    for (auto& [offset, cell] : cells) {
      if (offset < end || cell.bytes > sizeof(uint64_t)) in_memory_.insert(name);
      end = offset + cell.bytes;
      cell.reg = Operand::of_register(routine_.head.add_register(bits_type(cell.bytes)));
    }
  }

  void replace(Builder& code, Instruction instruction) {
    const std::optional<Access> access = access_of(instruction);
    const bool ours = access && names_.contains(access->address->name);
    if (!ours || in_memory_.contains(access->address->name)) {
      if (ours) access_as_local(instruction);
      code.add(std::move(instruction));
      return;
    }
    for (size_t part = 0; part < access->values.size(); ++part) {
      const Operand& cell = cells_[access->address->name][access->offset(part)].reg;
      const Operand& value = access->values[part];
      if (value.kind == Operand::Kind::sink) continue;
      move(code, access->stores ? cell : value, access->stores ? value : cell, access->type,
           instruction.guard);
    }
  }

  // Moves a `type` between registers that may be wider than it, and widens it as a load would.
  static void move(Builder& code, const Operand& to, const Operand& from, Type type, Guard guard) {
    const uint32_t bytes = size_of(type);
    const uint32_t to_bytes = size_of(code.type_of(to.reg));
    const bool is_literal = from.reg == kNoRegister;
    if (to_bytes == bytes && (is_literal || size_of(code.type_of(from.reg)) == bytes)) {
      code.emit("mov." + (is_float(type) && bytes > 2 ? std::string(name_of(type)) : bits_name(bytes)),
                {to, from}, guard);
    } else if (from.kind == Operand::Kind::integer) {
      code.emit("mov." + bits_name(to_bytes), {to, from}, guard);
    } else {
      const char sign = is_signed(type) ? 's' : 'u';
      code.emit(fmt::format("cvt.{}{}.{}{}", sign, 8 * to_bytes, sign, 8 * bytes),
                {to, as_bits(code, from, type)}, guard);
    }
  }

  // cvt between integers takes no floating-point operand.
  static Operand as_bits(Builder& code, const Operand& value, Type type) {
    if (value.reg == kNoRegister) return code.make(fmt::format("mov.{}", name_of(type)), {value});
    const Type held = code.type_of(value.reg);
    return is_float(held) ? code.make("mov." + bits_name(size_of(held)), {value}) : value;
  }

  Routine& routine_;
  const std::set<std::string>& names_;
  std::map<std::string, std::map<int64_t, Cell>> cells_;
  std::set<std::string> in_memory_;
};

}  // namespace

void promote_parameters(Routine& routine, const std::set<std::string>& names) {
  ParameterPromoter(routine, names).run();
}

}  // namespace hkc::ptx
