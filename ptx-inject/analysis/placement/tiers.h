// Chooses how the threads in each long loop come to a stop, so that all live threads of their CTA then meet.
// docs/reference/freezing.md describes the tiers. They are tried in this order, and a later one is kept only
// if it gives more loops a site:
//
// 1. In place: each thread or warp stops by itself (tier T), or the CTA does so by a vote (tier U).
// 2. Gathering: the threads of a divergent loop skip ahead to where they all come together.
// 3. The same for the lanes of a warp, which then stops as in tier T.
// 4. Tier P: threads stop in place, and the barriers and collectives where others may wait get a vote.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "ptx-inject/analysis/placement/pacing.h"
#include "ptx-inject/analysis/placement/spins.h"
#include "ptx-inject/analysis/threads/sync_graph.h"
#include "ptx-inject/variants.h"

namespace hkc::ptx {

// Why something cannot be done; null if it can.
using Obstacle = const char*;

struct Choice {
  std::optional<Group> group;
  Obstacle obstacle = nullptr;      // If there is no group.
  BlockId gathers_at = kNoBlock;    // Where those that stop go to tell the rest, if they leave the loop.
  Group gathered = Group::cta;      // Who comes together there.
  bool meets = false;               // Others may be waiting at a barrier or a collective.
  bool crosses_collective = false;  // Lanes of the same warp may be, at a collective.
};
using Choices = std::map<LoopId, Choice>;

inline constexpr Obstacle kRuledOut =
    "hkc doctor found that the way in which its threads would stop gives wrong results on this GPU";

size_t count_sites(const Choices& choices);

class TierSelector {
 public:
  // `spins` is null unless the kernel may wait for other threads.
  TierSelector(const Program& program, const Registers& registers, const Invariants& invariants,
               const LoopLengths& lengths, const Pointers& pointers, const SpinLoops* spins,
               const RewriteOptions& options);

  // For each long loop.
  Choices choose() const;

  const Uniformity& uniformity() const { return uniformity_; }
  const SyncGraph& sync_graph() const { return sync_graph_; }
  const Products& products() const { return products_; }
  // At the start of a block that a choice names, or of a long loop.
  const std::vector<RegisterId>& live_at(BlockId block) const { return live_[block]; }
  // For a block that starts with a barrier or a collective. This and live_at() need tier P for those.
  Obstacle obstacle_to_sync_site(BlockId block) const;

 private:
  // Whether threads may meet at the kernel's own barriers and collectives (tier P), and who then polls.
  enum class TierP { off, by_warp_or_thread, by_thread };

  // By loop: where its sync frontier is, and why threads can't meet at one of those places.
  struct Frontiers {
    std::vector<BlockPair> ends;
    std::vector<Obstacle> obstacles;
  };

  std::vector<bool> blocks_with(Traits traits) const;
  BlockId barrier_straight_after(BlockId block) const;
  bool lies_after(BlockId place, LoopId loop) const;
  std::vector<BlockId> find_gathering_points() const;
  std::vector<BlockId> for_warps(const std::vector<BlockId>& points) const;
  std::vector<bool> find_candidates() const;
  bool polls_as(Group group, LoopId loop) const;
  std::optional<Group> warp_group(LoopId loop) const;
  Obstacle obstacle_to_saving(BlockId block) const;
  Obstacle obstacle_to_polling(LoopId loop) const;
  Frontiers look_ahead(Traits ends) const;
  Choice stop_apart(LoopId loop, Group group, bool may_meet) const;
  Choice choose_for(LoopId loop, TierP tier_p, bool warps_stay_whole) const;
  Choices choose_in_place(TierP tier_p) const;
  Choices gather_where_possible(const Choices& in_place) const;
  Choices choose_with_gatherings(const Choices& in_place) const;
  SyncTraits syncs_with(const Choices& choices) const;
  Choices gather_warps(Choices choices, const std::vector<BlockId>& places) const;
  Choices gather_warps_at_joins(const Choices& before) const;
  bool improves(const Choices& other, const Choices& choices) const;
  size_t count_spins_without_site(const Choices& choices) const;
  void drop_conflicting_groups(const SyncTraits& syncs, Choices& choices) const;

  const Registers& registers_;
  const Flow& flow_;
  Traits traits_;
  const Invariants& invariants_;
  const LoopLengths& lengths_;
  const Pointers& pointers_;
  const SpinLoops* spins_;
  bool tier_t_;
  bool tier_u_;
  bool tier_p_;  // Its threads stop as in tier T, so it needs that too.
  Uniformity uniformity_;
  SyncGraph sync_graph_;
  std::vector<BlockId> common_points_;     // As in Uniformity; empty if threads are not to gather.
  std::vector<BlockId> gathering_points_;  // By loop; kNoBlock if it has none.
  bool warps_may_gather_;
  // If so, by loop: the kernel's next collective, and the next place that all threads come to.
  std::vector<BlockId> warp_collectives_;
  std::vector<BlockId> warp_joins_;
  std::vector<bool> candidates_;
  LiveSets live_;
  Products products_;
  Frontiers barriers_;     // For other warps.
  Frontiers first_syncs_;  // For other lanes.
  std::vector<BlockPair> collectives_;
};

}  // namespace hkc::ptx
