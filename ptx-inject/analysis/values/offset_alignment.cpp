#include "ptx-inject/analysis/values/offset_alignment.h"

#include <algorithm>
#include <bit>

namespace hkc::ptx {
namespace {

constexpr int kMostZeros = 4;  // The widest access has 16 bytes.

int zeros_of(const Program& program, const Operand& operand, const std::vector<uint8_t>& zeros) {
  if (is_register(operand)) return zeros[operand.reg];
  const Variable* variable =
      operand.kind == Operand::Kind::symbol ? program.find_variable(operand.name) : nullptr;
  const bool is_known =
      operand.kind == Operand::Kind::integer || (variable && variable->space == Space::shared);
  return is_known ? std::countr_zero(static_cast<uint64_t>(operand.value)) : 0;
}

int zeros_of_result(const Program& program, const Instruction& writer, const std::vector<uint8_t>& zeros) {
  const std::vector<Operand>& operands = writer.operands;
  if (!writer.any(kPure) || !is_register(operands[0]) || is_floating(writer) || writer.has("sat") ||
      writer.has("hi") || writer.has("pack") || writer.type() == Type::pred)
    return 0;
  const auto source = [&](size_t i) {
    return i < operands.size() ? zeros_of(program, operands[i], zeros) : 0;
  };
  if (writer.is("mov") || writer.is("cvt") || (writer.is("cvta") && writer.space() == Space::shared))
    return source(1);
  if (writer.is("add") || writer.is("sub") || writer.is("or") || writer.is("selp"))
    return std::min(source(1), source(2));
  if (writer.is("and")) return std::max(source(1), source(2));
  if (writer.is("mul")) return source(1) + source(2);
  if (writer.is("mad")) return std::min(source(1) + source(2), source(3));
  if (!writer.is("shl") || operands.size() != 3) return 0;
  const bool is_literal = operands[2].kind == Operand::Kind::integer;
  return source(1) +
         (is_literal ? static_cast<int>(std::clamp<int64_t>(operands[2].value, 0, kMostZeros)) : 0);
}

}  // namespace

std::vector<uint8_t> count_zero_low_bits(const Program& program, const Registers& registers) {
  std::vector<uint8_t> zeros(registers.count(), kMostZeros);
  std::vector<RegisterId> work;
  const auto evaluate = [&](const Instruction& writer) {
    for_each_result(writer, [&](RegisterId reg) {
      const int found = zeros_of_result(program, writer, zeros);
      if (found >= zeros[reg]) return;
      zeros[reg] = found;
      work.push_back(reg);
    });
  };
  for (RegisterId reg = 0; reg < zeros.size(); ++reg)
    if (registers.writes(reg).empty()) zeros[reg] = 0;
  for_each_instruction(registers.routine, evaluate);
  while (!work.empty())
    for (const RegisterId reg : std::exchange(work, {}))
      for (const Position read : registers.reads(reg))
        if (!registers.is_branch(read)) evaluate(registers.at(read));
  return zeros;
}

}  // namespace hkc::ptx
