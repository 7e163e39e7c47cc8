// Registers that a thread can compute afresh at any point: from parameters, constants and its own position.
#pragma once

#include <vector>

#include "ptx-inject/analysis/values/registers.h"

namespace hkc::ptx {

class Invariants {
 public:
  explicit Invariants(const Registers& registers);

  bool contains(RegisterId reg) const { return steps_[reg] != 0; }
  // The instructions that compute `wanted`, each after those that it needs.
  std::vector<Instruction> rematerialize(const std::vector<RegisterId>& wanted) const;

 private:
  bool reads_fixed_memory(const Instruction& instruction) const;
  unsigned steps_for(const Instruction& instruction) const;

  const Registers& registers_;
  std::vector<uint8_t> steps_;  // How many instructions that takes; 0 if it cannot be done.
};

// Whether `load` is an ld.param of one of the kernel's own parameters, rather than of a call's result.
bool loads_kernel_parameter(const Routine& kernel, const Instruction& load);

}  // namespace hkc::ptx
