// Def-use chains: where each register of a routine is written and read.
// PTX is not in SSA form, though nvcc's nearly is.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ptx-inject/analysis/control/flow.h"

namespace hkc::ptx {

// An index one past a block's code stands for its branch.
struct Position {
  BlockId block = kNoBlock;
  uint32_t index = 0;

  bool operator==(const Position&) const = default;
};

// Refers to the routine and its flow, which must not change while it is in use.
class Registers {
 public:
  Registers(const Routine& of, const Flow& with);

  size_t count() const { return routine.head.registers.size(); }
  std::span<const Position> writes(RegisterId reg) const { return writes_.of(reg); }
  std::span<const Position> reads(RegisterId reg) const { return reads_.of(reg); }
  const Instruction& at(Position position) const {
    return routine.blocks[position.block].code[position.index];
  }
  bool is_branch(Position position) const {
    return position.index == routine.blocks[position.block].code.size();
  }
  // Whether every path to `b` passes `a` first.
  bool precedes(Position a, Position b) const;

  // The only instruction that writes `reg`, if there is just one and it has no guard.
  const Instruction* only_write(RegisterId reg) const;
  // The same among those in `loop`.
  std::optional<Position> only_write_in(LoopId loop, RegisterId reg) const;
  bool written_in(LoopId loop, RegisterId reg) const;
  // A literal, or a register that only ever holds one.
  std::optional<int64_t> constant(const Operand& operand) const;
  // Whether `instruction` is a collective that waits for every lane of its warp.
  bool meets_whole_warp(const Instruction& instruction) const;

  const Routine& routine;
  const Flow& flow;

 private:
  struct Table {
    std::vector<uint32_t> starts;
    std::vector<Position> positions;

    void fill(size_t registers, const std::vector<std::pair<RegisterId, Position>>& entries);
    std::span<const Position> of(RegisterId reg) const {
      return {positions.data() + starts[reg], positions.data() + starts[reg + 1]};
    }
  };

  Table writes_;
  Table reads_;
};

// `mov a, b` between registers.
bool is_copy(const Instruction& instruction);

}  // namespace hkc::ptx
