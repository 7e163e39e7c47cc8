// The instruction set. Each file holds one family of opcodes, with their decoding beside their meaning.
// This header lists the families, and what they lend each other.
#pragma once

#include <span>
#include <string>

#include "softgpu/engine/decode/instruction.h"
#include "softgpu/engine/decode/primitives.h"

namespace softgpu {

using Opcodes = std::span<const Opcode>;

Opcodes async_opcodes();
Opcodes atomic_opcodes();
Opcodes bit_opcodes();
Opcodes call_opcodes();
Opcodes collective_opcodes();
Opcodes compare_opcodes();
Opcodes control_opcodes();
Opcodes convert_opcodes();
Opcodes floating_opcodes();
Opcodes integer_opcodes();
Opcodes matrix_opcodes();
Opcodes memory_opcodes();
Opcodes move_opcodes();
Opcodes texture_opcodes();

enum class Logic : u8 { kAnd, kOr, kXor };
Row combined(Builder& b, Logic logic, Row x, Row y);
Row selected(Builder& b, Row predicate, Row if_true, Row if_false);
// `low` has `bits` bits, and `high` goes above them.
Row packed(Builder& b, Row low, Row high, u32 bits);

// `count` values of `type`, of at most 64 bits each. Narrow ones are extended to fill their cells.
std::array<Row, 4> emit_load(Builder& b, const Address& address, Type type, u32 count = 1);
void emit_store(Builder& b, const Address& address, Type type, std::span<const Row> values);
// Takes the ordering and scope modifiers, and returns whether there was a scope. Memory is sequentially
// consistent here, so they change nothing.
bool take_ordering(Instruction& in);
void take_cache_hints(Instruction& in, size_t policy_operand);

// Lanes meet with their operands in warp_rows::kInputs. `action` then runs once for each group, and fills
// kOutputs.
Op& emit_collective(Builder& b, Row member_mask, Handler action);
Op& emit_aligned_collective(Builder& b, Handler action);
// Passes a value in, or takes one out. A wide one takes two rows; `next` counts them.
void send(Builder& b, u32& next, Row value);
Row receive(Builder& b, u32& next, bool wide);

inline u32* input_cells(const Warp& warp, u32 index) {
  return warp.row<u32>(warp_rows::at(warp_rows::kInputs + index));
}
inline u32* output_cells(const Warp& warp, u32 index) {
  return warp.row<u32>(warp_rows::at(warp_rows::kOutputs + index));
}
inline u64 wide_input(const Warp& warp, u32 index, u32 lane) {
  return input_cells(warp, index)[lane] | u64{input_cells(warp, index + 1)[lane]} << 32;
}

void emit_prologue(Builder& b);
void emit_return(Builder& b);

}  // namespace softgpu
