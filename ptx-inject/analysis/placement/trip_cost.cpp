#include "ptx-inject/analysis/placement/trip_cost.h"

#include <algorithm>
#include <ranges>

namespace hkc::ptx {
namespace {

constexpr uint64_t kLeastHeavyCost = 200;  // Charging for a region takes up to three instructions.

}  // namespace

TripCosts::TripCosts(const Flow& flow, const std::vector<uint64_t>& block_costs)
    : flow_(flow),
      block_costs_(block_costs),
      whole_(flow.loops.size()),
      dominated_cost_(block_costs.size()),
      least_to_(block_costs.size()) {}

TripCost TripCosts::of(LoopId loop) {
  const Loop& shape = flow_.loops[loop];
  TripCost trip{.least = kLargestCost};
  for (const BlockId block : shape.blocks) {
    dominated_cost_[block] = flow_.loop_of[block] == loop ? block_costs_[block] : 0;
    trip.worst += dominated_cost_[block];
    uint64_t least = block == shape.header ? 0 : kLargestCost;
    for (const BlockId source : flow_.predecessors[block])
      if (block != shape.header && !flow_.dominates(block, source))
        least = std::min(least, least_to_[source]);
    least_to_[block] = least + block_costs_[block];
  }
  for (const BlockId latch : shape.latches) trip.least = std::min(trip.least, least_to_[latch]);
  for (const LoopId child : shape.children) {
    trip.worst += whole_[child].worst;
    dominated_cost_[flow_.loops[child].header] = whole_[child].light;
    std::ranges::copy(whole_[child].heavy_regions, std::back_inserter(trip.heavy_regions));
  }
  for (const BlockId block : shape.blocks | std::views::drop(1) | std::views::reverse) {
    const uint64_t cost = std::min(dominated_cost_[block], kLargestCost);
    if (cost >= kLeastHeavyCost && flow_.loop_of[block] == loop && !flow_.once_a_trip(loop, block)) {
      trip.heavy_regions.push_back({block, static_cast<uint32_t>(cost)});
    } else {
      dominated_cost_[flow_.dominator[block]] += cost;
    }
  }
  trip.worst = std::min(trip.worst, kLargestCost);
  trip.light = std::min(dominated_cost_[shape.header], kLargestCost);
  return trip;
}

void TripCosts::count_as(LoopId loop, uint64_t trips, TripCost trip) {
  whole_[loop] = {.worst = std::min(trips * trip.worst, kLargestCost),
                  .light = std::min(trips * trip.light, kLargestCost),
                  .heavy_regions = std::move(trip.heavy_regions)};
}

}  // namespace hkc::ptx
