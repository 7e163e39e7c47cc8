// How long each loop of a kernel may run, and how it can best be made to poll. Costs are counts of PTX
// instructions, and are only estimates: they decide where and how often a thread polls.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "ptx-inject/analysis/placement/site.h"
#include "ptx-inject/analysis/threads/uniformity.h"
#include "ptx-inject/analysis/values/products.h"

namespace hkc::ptx {

class LoopLengths {
 public:
  LoopLengths(const Program& program, const Registers& registers, const Invariants& invariants,
              unsigned poll_instructions);

  // Whether the loop may run for longer than the time between two polls.
  bool is_long(LoopId loop) const { return !loops_[loop].short_trips; }
  bool any_long() const { return !long_children_.empty(); }

  // Fills in the pacing of the sites that are loops. `site_of` gives each loop's index in `sites`, if it has
  // one. In a kernel whose threads never wait for each other, it may make all sites' groups single threads.
  void pace(std::vector<Site>& sites, const std::vector<std::optional<size_t>>& site_of,
            const Uniformity& uniformity, const Products& products) const;

 private:
  struct Length {
    uint64_t own_cost = 0;  // Of a trip, without inner loops.
    uint64_t size = 0;      // In instructions, with inner loops.
    bool calls = false;
    std::optional<Counter> counter;
    std::optional<uint64_t> short_trips;
  };

  // Paces each loop, and returns whether one would be much cheaper if its threads stopped by themselves.
  bool pace_as_grouped(std::vector<Site>& sites, const std::vector<std::optional<size_t>>& site_of,
                       const Uniformity& uniformity, const Products& products) const;
  bool can_strip(LoopId loop, Group group, const Site* outer, const Uniformity& uniformity) const;
  void strip_mine(LoopId loop, bool is_inner, Pacing& pacing) const;
  uint32_t unroll_factor_of(LoopId loop, const Pacing& pacing, uint64_t worst) const;
  std::optional<Position> find_last_test(LoopId loop) const;
  bool may_reload_constants(LoopId loop) const;
  bool is_passed_alike(LoopId loop, BlockId block, const Uniformity& uniformity) const;
  void charge_heavy_regions(LoopId loop, Group group, const TripCost& trip, const Uniformity& uniformity,
                            Pacing& pacing) const;
  uint32_t poll_interval_of(LoopId loop) const;

  const Registers& registers_;
  const Invariants& invariants_;
  uint32_t poll_instructions_;
  std::vector<uint64_t> block_costs_;
  std::vector<Length> loops_;
  std::map<LoopId, uint32_t> long_children_;  // kNoLoop stands for the kernel.
};

}  // namespace hkc::ptx
