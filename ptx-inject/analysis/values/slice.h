// Backward slices: the instructions that decide when a loop ends.
#pragma once

#include <functional>
#include <vector>

#include "ptx-inject/analysis/control/cycles.h"
#include "ptx-inject/analysis/values/registers.h"

namespace hkc::ptx {

class Slicer {
 public:
  explicit Slicer(const Registers& registers);

  using Cut = std::function<bool(const Instruction&)>;

  // The instructions within `scope` (null: anywhere) on which `branches` and the instructions at `effects`
  // depend, through registers, call parameters and control flow, but not through memory. Those that `cut`
  // accepts are left out, and their inputs are not followed.
  std::vector<const Instruction*> slice(const Cycle* scope, const std::vector<BlockId>& branches,
                                        const std::vector<Position>& effects, Cut cut = nullptr);

 private:
  void need_value(RegisterId reg);
  void need_branch(BlockId block);
  void need_inputs(Position position, bool and_control);
  bool in_scope(BlockId block) const;

  const Registers& registers_;
  Edges controllers_;  // The branches that decide whether a block runs.
  // The number of the last slice that took in a register or a branch.
  std::vector<uint32_t> value_taken_;
  std::vector<uint32_t> branch_taken_;
  uint32_t number_ = 0;
  const Cycle* scope_ = nullptr;
  Cut cut_;
  std::vector<RegisterId> values_;
  std::vector<BlockId> branches_;
  std::vector<const Instruction*> found_;
};

// What the length of a kernel's loops may depend on, besides a thread's position.
struct LoopInputs {
  std::vector<uint32_t> parameters;  // Their indices.
  bool has_others = false;           // Memory, a call, a clock or another thread.
};
LoopInputs find_loop_inputs(const Program& program, const Registers& registers);

}  // namespace hkc::ptx
