#include "ptx-inject/ir/builder.h"

namespace hkc::ptx {
namespace {

Type result_type(const Statement& statement) {
  if (statement.is("setp")) return Type::pred;
  const Type type = statement.type().value();
  if (type == Type::pred) return type;
  return bits_type(statement.has("wide") ? 2 * size_of(type) : size_of(type));
}

}  // namespace

std::string bits_name(uint32_t bytes) { return "b" + std::to_string(8 * bytes); }

Type bits_type(uint32_t bytes) {
  switch (bytes) {
    case 1:  // Few instructions take an 8-bit register.
    case 2: return Type::b16;
    case 4: return Type::b32;
    case 8: return Type::b64;
    default: return Type::b128;
  }
}

Operand vector_of(std::vector<Operand> elements) {
  return Operand::of_elements(Operand::Kind::vector, std::move(elements));
}

void Builder::emit(std::string_view mnemonic, Arguments operands, Guard guard) {
  Statement statement = Statement::instruction(mnemonic, {}, guard);
  statement.operands.reserve(operands.size());
  for (const Argument& argument : operands) statement.operands.push_back(argument.operand);
  add(Instruction(std::move(statement)));
}

Operand Builder::make(std::string_view mnemonic, Arguments sources, Guard guard) {
  Statement statement = Statement::instruction(mnemonic, {}, guard);
  Operand result = fresh(result_type(statement));
  statement.operands.reserve(1 + sources.size());
  statement.operands.push_back(result);
  for (const Argument& argument : sources) statement.operands.push_back(argument.operand);
  add(Instruction(std::move(statement)));
  return result;
}

void Builder::clear(RegisterId reg) {
  const Type type = type_of(reg);
  if (type == Type::b128) {
    const Operand half = make("mov.b64", {0});
    emit("mov.b128", {Operand::of_register(reg), vector_of({half, half})});
  } else if (routine_.head.registers[reg].lanes == 1 && (size_of(type) != 1 || type == Type::pred)) {
    emit(type == Type::pred ? "mov.pred" : "mov." + bits_name(size_of(type)), {Operand::of_register(reg), 0});
  }
}

Operand Builder::special(std::string name) {
  Operand value = make("mov.u32", {Operand::of_special(std::move(name))});
  routine_.blocks[block_].code.back().traits &= ~(kGridPosition | kClock);
  return value;
}

std::string Builder::start_loop() {
  std::string top = new_label();
  label(top);
  add(Instruction({.kind = Statement::Kind::pragma, .name = "\"nounroll\""}));
  return top;
}

void Builder::branch(Guard condition, BlockId taken) {
  routine_.blocks[block_].condition = condition;
  routine_.blocks[block_].taken = taken;
}

Operand Builder::linear_id(const std::string& position, const std::string& extent) {
  const Operand row =
      make("mad.lo.u32", {special(position + ".z"), special(extent + ".y"), special(position + ".y")});
  return make("mad.lo.u32", {row, special(extent + ".x"), special(position + ".x")});
}

Operand Builder::thread_count() {
  const Operand plane = make("mul.lo.u32", {special("%ntid.x"), special("%ntid.y")});
  return make("mul.lo.u32", {plane, special("%ntid.z")});
}

}  // namespace hkc::ptx
