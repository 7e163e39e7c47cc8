// The layout of a slot, and the code that fills and empties one. Each function serves both directions, so the
// two cannot disagree.
//
//   abi::SlotHeader | static shared memory | a block of rows for each warp | dynamic shared memory
//
// A row holds one word of each lane, so a warp writes it to host memory in one piece. Row 0 holds the number
// of the thread's site, from 1, and stays 0 for a thread that had returned. Then come local memory and
// registers; one of 64 bits lies across two rows. A thread that leaves its loop before it has a slot parks
// that loop's number and registers in a local variable, which is then saved like any other.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "ptx-inject/analysis/placement/site.h"
#include "ptx-inject/ir/builder.h"

namespace hkc::ptx {

enum class Direction { save, restore };

using HighHalves = std::map<RegisterId, RegisterId>;

class Slot {
 public:
  Slot(const Program& program, const Safepoints& safepoints);

  // For Variants.
  uint64_t fixed_bytes() const;
  uint64_t bytes_per_thread() const;

  size_t variables() const { return shared_.size() + local_.size(); }
  bool holds_shared() const { return !shared_.empty(); }

  // The variable, if any site parks.
  const std::optional<Variable>& parking() const { return parking_; }
  Operand parked_number(Builder& code) const;  // Its address.
  // The `left_out` registers, in ascending order, keep their places but need not be moved.
  void park_registers(Builder& code, Direction direction, const Site& site,
                      const std::vector<RegisterId>& left_out = {}) const;

  // These write code that yields the size of this launch's slots, and where this thread's word of row 0 is.
  Operand bytes(Builder& code) const;
  Operand rows_of_thread(Builder& code, const Operand& slot) const;

  void move_registers(Builder& code, Direction direction, const Operand& rows, const Site& site) const;
  void move_local(Builder& code, Direction direction, const Operand& rows) const;
  // `count` threads share the work, and each has a `rank` of its own below that.
  void move_shared(Builder& code, Direction direction, const Operand& slot, const Operand& rank,
                   const Operand& count) const;

 private:
  Operand end_of_rows(Builder& code) const;

  HighHalves high_halves_;
  std::vector<Variable> shared_;  // The dynamic one, if any, is last.
  std::vector<Variable> local_;
  std::optional<Variable> parking_;
  uint64_t start_of_rows_ = 0;
  uint64_t first_register_row_ = 1;
  uint64_t first_wide_row_ = 0;
  uint64_t rows_ = 0;
};

}  // namespace hkc::ptx
