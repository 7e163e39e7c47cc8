#include "ptx-inject/analysis/values/registers.h"

#include <algorithm>
#include <numeric>
#include <ranges>

namespace hkc::ptx {

Registers::Registers(const Routine& of, const Flow& with) : routine(of), flow(with) {
  std::vector<std::pair<RegisterId, Position>> written;
  std::vector<std::pair<RegisterId, Position>> read;
  for (const BlockId id : flow.order) {
    const Block& block = routine.blocks[id];
    Position position{id, 0};
    for (const Instruction& instruction : block.code) {
      for_each_input(instruction, [&](RegisterId reg) { read.emplace_back(reg, position); });
      for_each_result(instruction, [&](RegisterId reg) { written.emplace_back(reg, position); });
      ++position.index;
    }
    if (block.selector() != kNoRegister) read.emplace_back(block.selector(), position);
  }
  writes_.fill(count(), written);
  reads_.fill(count(), read);
}

void Registers::Table::fill(size_t registers, const std::vector<std::pair<RegisterId, Position>>& entries) {
  starts.assign(registers + 1, 0);
  for (const auto& [reg, position] : entries) ++starts[reg];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  positions.resize(entries.size());
  for (const auto& [reg, position] : entries | std::views::reverse) positions[--starts[reg]] = position;
}

bool Registers::precedes(Position a, Position b) const {
  return a.block == b.block ? a.index < b.index : flow.dominates(a.block, b.block);
}

const Instruction* Registers::only_write(RegisterId reg) const {
  const std::span<const Position> all = writes(reg);
  return all.size() == 1 && !at(all[0]).guard ? &at(all[0]) : nullptr;
}

std::optional<Position> Registers::only_write_in(LoopId loop, RegisterId reg) const {
  std::optional<Position> found;
  for (const Position write : writes(reg)) {
    if (!flow.contains(loop, write.block)) continue;
    if (found || at(write).guard) return std::nullopt;
    found = write;
  }
  return found;
}

bool Registers::written_in(LoopId loop, RegisterId reg) const {
  return std::ranges::any_of(writes(reg), [&](Position write) { return flow.contains(loop, write.block); });
}

std::optional<int64_t> Registers::constant(const Operand& operand) const {
  constexpr int kMostCopies = 4;
  const Operand* value = &operand;
  for (int copies = 0; copies < kMostCopies && is_register(*value); ++copies) {
    const Instruction* write = only_write(value->reg);
    if (!write || !write->is("mov") || write->operands.size() != 2 || !is_register(write->operands[0])) break;
    value = &write->operands[1];
  }
  return value->kind == Operand::Kind::integer ? std::optional(value->value) : std::nullopt;
}

bool Registers::meets_whole_warp(const Instruction& instruction) const {
  const Operand* mask = member_mask(instruction);
  return mask && static_cast<int32_t>(constant(*mask).value_or(0)) == -1;
}

bool is_copy(const Instruction& instruction) {
  return instruction.is("mov") && instruction.operands.size() == 2 && is_register(instruction.operands[0]) &&
         is_register(instruction.operands[1]);
}

}  // namespace hkc::ptx
