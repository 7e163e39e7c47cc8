// One PTX instruction, as the decoder of its opcode sees it. The decoder takes each modifier that it honours,
// and any that is left over makes the instruction unsupported.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "softgpu/engine/decode/builder.h"

namespace softgpu {

using ptx::Operand;
using ptx::Type;
using Names = std::initializer_list<std::string_view>;

inline bool is_wide(Type type) { return ptx::size_of(type) == 8; }
inline u32 bits_of(Type type) { return 8 * ptx::size_of(type); }

[[noreturn]] void unsupported(std::string_view reason);

class Instruction {
 public:
  Instruction(Builder& builder, const ptx::Statement& statement);

  const std::string& opcode() const { return statement_.name; }

  bool take(std::string_view modifier);
  // The position in `names` of the first modifier that is among them.
  std::optional<u32> take_any(Names names);
  u32 require_any(Names names);
  // For modifiers that make no difference here.
  void take_all(Names names);
  Type take_type();
  Type take_type(std::initializer_list<Type> allowed);
  // 16 bits or more, and not a predicate or a float.
  Type take_integer_type();
  Space take_space();
  // 1 if there is no .v2 or .v4.
  u32 take_vector();
  void check_all_taken() const;

  size_t operand_count() const { return statement_.operands.size(); }
  const Operand& operand(size_t index);
  // The parts of a {vector}, a vector register, a b128 register or a p|q pair; anything else is its own only
  // part.
  std::vector<Operand> parts(const Operand& whole) const;
  std::vector<Operand> parts(const Operand& whole, size_t count) const;
  s64 immediate(size_t index);

  // A value of `type`, in a row of that width.
  Row read(const Operand& from, Type type);
  Row read(size_t index, Type type) { return read(operand(index), type); }
  // The same, with an 8- or 16-bit value extended to fill its cell.
  Row read_extended(size_t index, Type type) { return extended(read(index, type), type); }
  Row extended(Row value, Type type);
  // `space` is what the instruction names.
  Address address(const Operand& from, Space space);

  // A 64-bit register may take a narrower value, which extends as `type` says.
  void write(const Operand& to, Row value, Type type = Type::b32);
  void write(Row value, Type type = Type::b32) { write(operand(0), value, type); }

  Builder& b;

 private:
  Row register_row(const Operand& reg) const;
  Row literal(const Operand& from, Type type);
  Row symbol(const Operand& from, Type type);

  const ptx::Statement& statement_;
  std::vector<std::string_view> modifiers_;  // Those not yet taken.
  size_t operands_seen_ = 0;
};

struct Opcode {
  std::string_view name;
  void (*decode)(Instruction&);
};

// The arithmetic that is done on a cell: 8- and 16-bit values are extended first, and bit types are unsigned.
template <class Make>
Lanewise for_integer(Type type, Make make) {
  if (is_wide(type)) return ptx::is_signed(type) ? make(s64{}) : make(u64{});
  return ptx::is_signed(type) ? make(s32{}) : make(u32{});
}

template <class Make>
Lanewise for_float(bool wide, Make make) {
  return wide ? make(double{}) : make(float{});
}

}  // namespace softgpu
