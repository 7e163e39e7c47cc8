// Scalar evolution: how a loop's own work changes each register from one trip to the next. That tells a loop
// that works through memory from one that looks at the same place again and again.
#pragma once

#include <functional>
#include <set>
#include <unordered_map>

#include "ptx-inject/analysis/control/cycles.h"
#include "ptx-inject/analysis/values/registers.h"

namespace hkc::ptx {

enum class Evolution {
  invariant,  // Only a store by another thread could change it.
  monotonic,  // It advances on each trip, as `++i` and `p = p->next` do, and all that is counted from those.
  irregular,  // It may stand still or come round again, as with `i += a[i] > 0` or `i % n`.
};

class ScalarEvolution {
 public:
  // `is_rewritten` accepts the loads of what the cycle itself stores.
  ScalarEvolution(const Registers& registers, const Cycle& cycle,
                  const std::function<bool(const Instruction&)>& is_rewritten);

  Evolution of(RegisterId reg) const;
  // Whether `slice` carries just one value from trip to trip, and a trip may leave that as it was.
  bool may_stand_still(const std::vector<const Instruction*>& slice) const;

 private:
  using Sums = std::set<std::pair<int, int64_t>>;  // Each is so many times some register, plus a constant.

  std::vector<Position> writes_of(RegisterId reg) const;
  bool is_carried(RegisterId reg) const;
  bool feeds_itself(RegisterId reg) const;
  bool is_steady(RegisterId reg, int depth) const;
  bool steps_from(RegisterId start, RegisterId reg, bool has_stepped, int depth) const;
  Sums sums_of(const Operand& operand, RegisterId start, int depth) const;
  bool is_written_each_trip(RegisterId reg) const;
  bool advances(RegisterId reg) const;
  Evolution result_of(const Instruction& instruction) const;

  const Registers& registers_;
  const Cycle& cycle_;
  std::unordered_map<RegisterId, Evolution> carried_;
  std::unordered_map<RegisterId, Evolution> derived_;
};

}  // namespace hkc::ptx
