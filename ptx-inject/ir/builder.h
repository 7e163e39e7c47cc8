// Appends new instructions to a block. For example, this emits `setp.eq.u32 %p, %r, 0;` and `@%p ret;`:
//
//   Builder code(kernel, block);
//   code.emit("ret", {}, when(code.make("setp.eq.u32", {value, 0})));
#pragma once

#include <concepts>
#include <initializer_list>
#include <string>
#include <string_view>

#include "ptx-inject/ir/routine.h"

namespace hkc::ptx {

// An operand, or an integer that stands for one.
struct Argument {
  Argument(Operand value) : operand(std::move(value)) {}
  Argument(std::integral auto value) : operand(Operand::of_integer(static_cast<int64_t>(value))) {}

  Operand operand;
};
using Arguments = std::initializer_list<Argument>;

inline Guard when(const Operand& predicate) { return {predicate.reg, false}; }
inline Guard unless(const Operand& predicate) { return {predicate.reg, true}; }
inline Operand at(const Operand& base, uint64_t offset = 0) {
  return Operand::of_address(base.reg, static_cast<int64_t>(offset));
}
Operand vector_of(std::vector<Operand> elements);

class Builder {
 public:
  Builder(Routine& routine, BlockId block) : routine_(routine), block_(block) {}

  Operand fresh(Type type) { return Operand::of_register(routine_.head.add_register(type)); }
  Type type_of(RegisterId reg) const { return routine_.head.registers[reg].type; }

  void add(Instruction instruction) { routine_.blocks[block_].code.push_back(std::move(instruction)); }
  void emit(std::string_view mnemonic, Arguments operands = {}, Guard guard = {});
  // Emits an instruction into a fresh register, which it returns. The mnemonic gives its type.
  Operand make(std::string_view mnemonic, Arguments sources, Guard guard = {});
  // Writes a zero to `reg`, so that its earlier value is dead.
  void clear(RegisterId reg);
  // Reads a special register. For %ctaid and %clock this is the physical value, even in the resume variant.
  Operand special(std::string name);

  std::string new_label() { return "$hkc_l" + std::to_string(routine_.labels++); }
  void label(std::string name) { add(Instruction(Statement::label(std::move(name)))); }
  void jump(std::string label, Guard guard = {}) {
    emit("bra", {Operand::of_label(std::move(label))}, guard);
  }
  // Returns the label at the top of a loop that ptxas is not to unroll, as that would cost registers.
  std::string start_loop();
  // Ends the block. It goes on to its `next` unless `condition` holds.
  void branch(Guard condition, BlockId taken);

  // x + nx * (y + ny * z), for "%tid" and "%ntid", or "%ctaid" and "%nctaid".
  Operand linear_id(const std::string& position, const std::string& extent);
  Operand thread_id() { return linear_id("%tid", "%ntid"); }
  Operand cta_id() { return linear_id("%ctaid", "%nctaid"); }
  Operand thread_count();

 private:
  Routine& routine_;
  BlockId block_;
};

// "b32" for 4, and so on.
std::string bits_name(uint32_t bytes);
Type bits_type(uint32_t bytes);

}  // namespace hkc::ptx
