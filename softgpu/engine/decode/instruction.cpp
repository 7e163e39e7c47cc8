#include "softgpu/engine/decode/instruction.h"

#include <algorithm>

#include "softgpu/engine/decode/primitives.h"
#include "softgpu/engine/decode/special.h"

namespace softgpu {

using Kind = Operand::Kind;

void unsupported(std::string_view reason) { hkc::fail(hkc::Error{std::string(reason)}); }

Instruction::Instruction(Builder& builder, const ptx::Statement& statement)
    : b(builder), statement_(statement), modifiers_(statement.modifiers.begin(), statement.modifiers.end()) {}

bool Instruction::take(std::string_view modifier) { return take_any({modifier}).has_value(); }

std::optional<u32> Instruction::take_any(Names names) {
  const auto modifier = std::ranges::find_first_of(modifiers_, names);
  if (modifier == modifiers_.end()) return std::nullopt;
  const u32 position = std::ranges::find(names, *modifier) - names.begin();
  modifiers_.erase(modifier);
  return position;
}

u32 Instruction::require_any(Names names) {
  if (const std::optional<u32> position = take_any(names)) return *position;
  std::string choices;
  for (const std::string_view name : names) choices += fmt::format(" .{}", name);
  unsupported(fmt::format("it needs one of{}", choices));
}

void Instruction::take_all(Names names) {
  std::erase_if(modifiers_,
                [&](std::string_view name) { return std::ranges::find(names, name) != names.end(); });
}

Type Instruction::take_type() {
  for (const std::string_view modifier : modifiers_) {
    const std::optional<Type> type = ptx::type_named(modifier);
    if (!type) continue;
    take(modifier);
    return *type;
  }
  unsupported("its type is missing or unknown");
}

Type Instruction::take_type(std::initializer_list<Type> allowed) {
  const Type type = take_type();
  if (std::ranges::find(allowed, type) == allowed.end())
    unsupported(fmt::format("type .{}", ptx::name_of(type)));
  return type;
}

Type Instruction::take_integer_type() {
  using enum Type;
  return take_type({b16, b32, b64, Type::u16, Type::u32, Type::u64, Type::s16, Type::s32, Type::s64});
}

Space Instruction::take_space() {
  if (take("global")) return Space::kGlobal;
  // Every cluster has one CTA.
  if (take_any({"shared", "shared::cta", "shared::cluster"})) return Space::kShared;
  if (take("local")) return Space::kLocal;
  if (take("const")) return Space::kConstant;
  if (take_any({"param", "param::entry", "param::func"})) return Space::kParameter;
  return Space::kGeneric;
}

u32 Instruction::take_vector() {
  const std::optional<u32> position = take_any({"v2", "v4"});
  return position ? 2U << *position : 1;
}

void Instruction::check_all_taken() const {
  if (!modifiers_.empty()) unsupported(fmt::format("modifier .{}", modifiers_.front()));
  if (operands_seen_ < operand_count()) unsupported("it has too many operands");
}

const Operand& Instruction::operand(size_t index) {
  if (index >= operand_count()) unsupported("it has too few operands");
  operands_seen_ = std::max(operands_seen_, index + 1);
  return statement_.operands[index];
}

std::vector<Operand> Instruction::parts(const Operand& whole) const {
  if (whole.kind == Kind::vector || whole.kind == Kind::pair) return whole.elements;
  if (whole.kind != Kind::reg || whole.component >= 0) return {whole};
  const ptx::Register& reg = b.function.registers.at(whole.reg);
  std::vector<Operand> all(reg.type == Type::b128 ? 2 : reg.lanes, whole);
  for (size_t i = 0; i < all.size(); ++i) all[i].component = static_cast<s8>(i);
  return all;
}

std::vector<Operand> Instruction::parts(const Operand& whole, size_t count) const {
  std::vector<Operand> all = parts(whole);
  if (all.size() != count) unsupported(fmt::format("an operand has {} elements, not {}", all.size(), count));
  return all;
}

s64 Instruction::immediate(size_t index) {
  if (operand(index).kind != Kind::integer) unsupported("an operand must be a constant");
  return operand(index).value;
}

Row Instruction::register_row(const Operand& reg) const {
  if (reg.kind != Kind::reg) unsupported("an operand must be a register");
  if (!reg.name.empty()) unsupported(fmt::format("selector .{}", reg.name));
  return b.register_row(reg.reg, reg.component < 0 ? 0 : static_cast<u8>(reg.component));
}

Row Instruction::read(const Operand& from, Type type) {
  Row value;
  switch (from.kind) {
    case Kind::integer:
    case Kind::f32:
    case Kind::f64: return literal(from, type);
    case Kind::symbol: return symbol(from, type);
    case Kind::special:
      value = read_special(b, from.name);
      if (!value) unsupported(fmt::format("special register {}", from.name));
      break;
    default: value = register_row(from);
  }
  if (from.negated) {
    if (type != Type::pred) unsupported("only a predicate may be negated");
    return inverted(b, value);
  }
  if (!is_wide(type)) return b.narrowed(value);
  if (!value.wide) unsupported("an operand is too narrow");
  return value;
}

Row Instruction::literal(const Operand& from, Type type) {
  u64 bits = from.value;
  if (type == Type::pred) return b.constant(bits != 0 ? ~0U : 0);
  const bool wide = is_wide(type);
  if (from.kind == Kind::f64 && !wide)
    bits = std::bit_cast<u32>(static_cast<float>(std::bit_cast<double>(bits)));
  if (from.kind == Kind::f32 && wide)
    bits = std::bit_cast<u64>(double{std::bit_cast<float>(static_cast<u32>(bits))});
  if (from.kind == Kind::integer && ptx::is_float(type) && bits != 0)
    unsupported("an integer stands for a float");
  return b.constant(bits, wide);
}

Row Instruction::symbol(const Operand& from, Type type) {
  const Row base = b.address_of(from.name).base;
  const Row address = is_wide(type) ? b.widened(base, false) : b.narrowed(base);
  return from.value == 0 ? address : sum(b, address, b.constant(from.value, address.wide));
}

Row Instruction::extended(Row value, Type type) {
  switch (type) {
    case Type::b8:
    case Type::u8: return b.apply(vectorised([](u32 a) { return a & 0xff; }), value);
    case Type::b16:
    case Type::u16: return b.apply(vectorised([](u32 a) { return a & 0xffff; }), value);
    case Type::s8: return b.apply(vectorised([](s32 a) { return a << 24 >> 24; }), value);
    case Type::s16: return b.apply(vectorised([](s32 a) { return a << 16 >> 16; }), value);
    default: return value;
  }
}

Address Instruction::address(const Operand& from, Space space) {
  if (from.kind != Kind::address) unsupported("an operand must be an address");
  // A device function's parameters are in local memory.
  const Space meant = space == Space::kParameter && !b.function.is_kernel ? Space::kLocal : space;
  if (from.reg != ptx::kNoRegister) return {meant, b.register_row(from.reg), from.value};
  if (from.name.empty()) return {meant, b.constant(0, true), from.value};

  Address address = b.address_of(from.name);
  address.displacement = from.value;
  const bool of_call = space == Space::kParameter && address.space == Space::kLocal;
  if (space != Space::kGeneric && space != address.space && !of_call) {
    unsupported(fmt::format("{} is in another state space", from.name));
  }
  return address;
}

void Instruction::write(const Operand& to, Row value, Type type) {
  if (to.kind == Kind::sink) return;
  const Row destination = register_row(to);
  b.copy(destination, destination.wide ? b.widened(value, ptx::is_signed(type)) : value);
}

}  // namespace softgpu
