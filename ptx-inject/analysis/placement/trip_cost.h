// What a trip of a loop costs. A heavy region is an expensive part of the loop that a trip may branch around.
// It is charged where it runs, so that the trips which skip it can be many between two polls.
#pragma once

#include <cstdint>
#include <vector>

#include "ptx-inject/analysis/control/flow.h"

namespace hkc::ptx {

struct HeavyRegion {
  BlockId block = kNoBlock;  // It dominates the region.
  uint32_t cost = 0;
};

// What one trip of a loop costs, in instructions.
struct TripCost {
  uint64_t worst = 0;
  uint64_t light = 0;  // The worst without its heavy regions.
  uint64_t least = 0;  // By the cheapest way round.
  std::vector<HeavyRegion> heavy_regions;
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
