// Heavy parts of a loop that a trip may go around. They are paid for where they run, so that the trips which
// skip them can be many between two polls.
#pragma once

#include <cstdint>
#include <vector>

#include "ptx-inject/analysis/control/flow.h"

namespace hkc::ptx {

struct Toll {
  BlockId block = kNoBlock;  // It dominates the part.
  uint32_t cost = 0;
};

// What one trip of a loop costs, in instructions.
struct TripCost {
  uint64_t worst = 0;
  uint64_t light = 0;  // The worst without the parts that have tolls.
  uint64_t least = 0;  // By the cheapest way round.
  std::vector<Toll> tolls;
};

inline constexpr uint64_t kLargestCost = uint64_t{1} << 28;  // Budgets are signed 32-bit registers.

// Works outwards from the innermost loops.
class TripCosts {
 public:
  TripCosts(const Flow& flow, const std::vector<uint64_t>& block_costs);

  // Each inner loop must have been given to count_as first.
  TripCost of(LoopId loop);
  // Says that, to the loop around it, `loop` costs as much as `trips` trips.
  void count_as(LoopId loop, uint64_t trips, TripCost trip);

 private:
  const Flow& flow_;
  const std::vector<uint64_t>& block_costs_;
  std::vector<TripCost> whole_;  // By loop.
  std::vector<uint64_t> dominated_cost_;
  std::vector<uint64_t> least_to_;
};

}  // namespace hkc::ptx
