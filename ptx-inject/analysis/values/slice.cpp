#include "ptx-inject/analysis/values/slice.h"

#include <algorithm>
#include <set>

#include "ptx-inject/analysis/values/invariants.h"

namespace hkc::ptx {
namespace {

bool moves_parameter(const Instruction& instruction, std::string_view opcode) {
  return instruction.is(opcode) && instruction.space() == Space::param;
}

// The call that is at `load`, or whose result the load there reads.
std::optional<Position> call_behind(const Registers& registers, Position load) {
  while (moves_parameter(registers.at(load), "ld") && load.index > 0) --load.index;
  return registers.at(load).any(kCall) ? std::optional(load) : std::nullopt;
}

}  // namespace

Slicer::Slicer(const Registers& registers)
    : registers_(registers),
      controllers_(registers.flow.successors.size()),
      value_taken_(registers.count()),
      branch_taken_(controllers_.size()) {
  const Flow& flow = registers.flow;
  const std::vector<BlockId> join = flow.post_dominators(flow.successors);
  for (const BlockId branch : flow.order)
    for (BlockId block : flow.successors[branch])
      for (; block != join[branch] && block != kNoBlock; block = join[block])
        controllers_[block].push_back(branch);
}

bool Slicer::in_scope(BlockId block) const { return !scope_ || scope_->contains(block); }

void Slicer::need_value(RegisterId reg) {
  if (reg != kNoRegister && std::exchange(value_taken_[reg], number_) != number_) values_.push_back(reg);
}

void Slicer::need_branch(BlockId block) {
  if (in_scope(block) && std::exchange(branch_taken_[block], number_) != number_) branches_.push_back(block);
}

void Slicer::need_inputs(Position position, bool and_control) {
  const auto need = [&](RegisterId reg) { need_value(reg); };
  if (and_control)
    for (const BlockId branch : controllers_[position.block]) need_branch(branch);
  if (cut_ && cut_(registers_.at(position))) return;
  found_.push_back(&registers_.at(position));
  for_each_input(registers_.at(position), need);
  std::optional<Position> call = call_behind(registers_, position);
  if (!call) return;
  found_.push_back(&registers_.at(*call));
  while (call->index-- > 0 && !registers_.at(*call).any(kCall))
    if (moves_parameter(registers_.at(*call), "st")) for_each_input(registers_.at(*call), need);
}

std::vector<const Instruction*> Slicer::slice(const Cycle* scope, const std::vector<BlockId>& branches,
                                              const std::vector<Position>& effects, Cut cut) {
  ++number_;
  scope_ = scope;
  cut_ = std::move(cut);
  for (const BlockId block : branches) need_branch(block);
  for (const Position effect : effects) need_inputs(effect, true);
  while (!branches_.empty() || !values_.empty()) {
    for (const BlockId block : std::exchange(branches_, {})) {
      need_value(registers_.routine.blocks[block].selector());
      for (const BlockId branch : controllers_[block]) need_branch(branch);
    }
    for (const RegisterId reg : std::exchange(values_, {}))
      for (const Position write : registers_.writes(reg))
        if (in_scope(write.block)) need_inputs(write, registers_.writes(reg).size() > 1);
  }
  return std::exchange(found_, {});
}

LoopInputs find_loop_inputs(const Program& program, const Registers& registers) {
  const Flow& flow = registers.flow;
  std::vector<BlockId> branches = flow.reducible ? std::vector<BlockId>{} : flow.order;
  for (LoopId loop = 0; loop < flow.loops.size(); ++loop)
    for (const Cycle& cycle : cycles_of(flow, loop))
      branches.insert(branches.end(), cycle.exits.begin(), cycle.exits.end());
  std::vector<Position> effects;
  std::vector<Position> stores;  // To memory from which a loop may load its bound.
  for (const BlockId block : flow.order) {
    for (Position at{block, 0}; !registers.is_branch(at); ++at.index) {
      const Instruction& instruction = registers.at(at);
      if (instruction.is("st") && instruction.space() != Space::global) stores.push_back(at);
      const Routine* callee = instruction.any(kCall) ? program.callee_of(instruction) : nullptr;
      if (callee && (callee->traits & kHasLoop)) effects.push_back(at);
    }
  }
  Slicer slicer(registers);
  std::vector<const Instruction*> slice = slicer.slice(nullptr, branches, effects);
  const auto reads_stored = [](const Instruction* instruction) {
    return instruction->any(kCall) || (instruction->any(kLoads) && instruction->space() != Space::global);
  };
  if (std::ranges::any_of(slice, reads_stored)) {
    effects.insert(effects.end(), stores.begin(), stores.end());
    slice = slicer.slice(nullptr, branches, effects);
  }

  LoopInputs inputs;
  std::set<std::string_view> names;
  for (const Instruction* instruction : slice) {
    const bool computes =
        instruction->any(kPure) && !instruction->any(kUnsaveable | kWholeGrid | kClock | kTimer);
    inputs.has_others |= !computes && !loads_kernel_parameter(registers.routine, *instruction);
    for_each_source(*instruction, [&](const Operand& operand) {
      if (names_symbol(operand)) names.insert(operand.name);
    });
  }
  const std::vector<Variable>& parameters = registers.routine.head.parameters;
  for (uint32_t i = 0; i < parameters.size(); ++i)
    if (names.contains(parameters[i].name)) inputs.parameters.push_back(i);
  return inputs;
}

}  // namespace hkc::ptx
