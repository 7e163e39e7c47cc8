// Which of a routine's loads, stores and atomics may touch the same memory, as far as their addresses show.
#pragma once

#include <optional>
#include <vector>

#include "ptx-inject/analysis/control/cycles.h"
#include "ptx-inject/analysis/values/pointers.h"

namespace hkc::ptx {

bool is_atomic(const Instruction& instruction);
bool is_store(const Instruction& instruction);  // Atomics too.
const Operand& address_operand(const Instruction& access);

// The instructions of `cycle` that pass `test`.
template <class Test>
std::vector<Position> find_in(const Registers& registers, const Cycle& cycle, Test&& test) {
  std::vector<Position> found;
  for (const BlockId block : cycle.blocks)
    for (Position at{block, 0}; !registers.is_branch(at); ++at.index)
      if (test(registers.at(at))) found.push_back(at);
  return found;
}

class Accesses {
 public:
  Accesses(const Program& program, const Registers& registers)
      : program_(program), registers_(registers), pointers_(program, registers) {}

  const Pointers& pointers() const { return pointers_; }
  std::optional<Space> space_of(const Instruction& access) const;

  // Whether `load` is from local or shared memory, and may read what `store` wrote.
  bool may_feed(const Instruction& store, const Instruction& load) const;
  // Whether the two touch the same bytes; null unless their addresses differ by a constant.
  std::optional<bool> overlap(const Instruction& a, const Instruction& b) const;
  // Whether the two may touch the same bytes by way of the same pointer or variable. Two parameters are taken
  // to point to different buffers.
  bool may_meet(const Instruction& a, const Instruction& b) const;

 private:
  const Variable* variable_of(const Instruction& access) const;

  const Program& program_;
  const Registers& registers_;
  Pointers pointers_;
};

}  // namespace hkc::ptx
