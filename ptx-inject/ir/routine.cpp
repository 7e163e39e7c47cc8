#include "ptx-inject/ir/routine.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace hkc::ptx {

void Block::retarget(BlockId from, BlockId to) {
  for_each_edge(*this, [&](BlockId& target) { target = target == from ? to : target; });
}

BlockId Routine::add_block(int64_t place, BlockId next) {
  Block& block = blocks.emplace_back();
  block.place = place;
  block.next = next;
  return static_cast<BlockId>(blocks.size() - 1);
}

BlockId Routine::prepend_block() { return entry = add_block(blocks[entry].place - kPlaceStep, entry); }

BlockId Routine::move_block(BlockId block) {
  const BlockId moved = add_block(0);
  blocks[moved] = std::exchange(blocks[block], {.next = moved, .place = blocks[block].place});
  // The sort by id would put it behind all that was added at this place.
  blocks[moved].place = --blocks[block].place;
  return moved;
}

std::string label_of(BlockId block) { return "$hkc_b" + std::to_string(block); }

const Variable* Program::find_variable(const std::string& name) const {
  const auto found = variables.find(name);
  return found != variables.end() ? &found->second : kernel.head.find_variable(name);
}

const Routine* Program::callee_of(const Instruction& call) const {
  const auto found = callees.find(parts_of_call(call).callee->name);
  return found == callees.end() ? nullptr : &found->second;
}

Module empty_module_like(const Module& original) {
  return {.version_major = original.version_major,
          .version_minor = original.version_minor,
          .target = original.target,
          .target_options = original.target_options,
          .pragmas = original.pragmas};
}

bool targets_volta(const Module& module) {
  const size_t digits = std::min(module.target.find_first_of("0123456789"), module.target.size());
  return std::strtoul(module.target.c_str() + digits, nullptr, 10) >= 70;
}

bool is_dynamic_shared(const Variable& variable) {
  return variable.space == Space::shared && variable.linkage == Linkage::external;
}

std::vector<Parameter> lay_out_parameters(const Function& kernel) {
  std::vector<Parameter> layout;
  uint64_t end = 0;
  for (const Variable& parameter : kernel.parameters) {
    const uint64_t offset = round_up(end, parameter.alignment());
    layout.push_back({static_cast<uint32_t>(offset), static_cast<uint32_t>(parameter.size())});
    end = offset + parameter.size();
  }
  return layout;
}

}  // namespace hkc::ptx
