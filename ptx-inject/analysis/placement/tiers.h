// How the threads in each long loop can come to stop, so that all live threads of their CTA then meet.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "ptx-inject/analysis/placement/pacing.h"
#include "ptx-inject/analysis/placement/spins.h"
#include "ptx-inject/analysis/threads/sync_graph.h"

namespace hkc::ptx {

// Why something cannot be done; null if it can.
using Obstacle = const char*;

struct Choice {
  std::optional<Group> group;
  Obstacle obstacle = nullptr;      // If there is no group.
  BlockId gathers_at = kNoBlock;    // Where those that stop go to tell the rest, if they leave the loop.
  bool meets = false;               // Others may be waiting at a barrier or a collective.
  bool crosses_collective = false;  // Lanes of the same warp may be, at a collective.
};
using Choices = std::map<LoopId, Choice>;

inline constexpr Obstacle kRuledOut =
    "hkc doctor found that the way in which its threads would stop gives wrong results on this GPU";

size_t count_sites(const Choices& choices);

class Stops {
 public:
  // `spins` is null unless the kernel may wait for other threads.
  Stops(const Program& program, const Registers& registers, const Invariants& invariants,
        const Lengths& lengths, const Pointers& pointers, const Spins* spins, const RewriteOptions& options);

  // For each long loop.
  Choices choose() const;

  const Uniformity& uniformity() const { return uniformity_; }
  const Meetings& meetings() const { return meetings_; }
  const Products& products() const { return products_; }
  // At the start of a block that a choice names, or of a long loop.
  const std::vector<RegisterId>& live_at(BlockId block) const { return live_[block]; }

 private:
  // Whether threads may meet at the kernel's own barriers and collectives (tier P), and who then polls.
  enum class Meeting { none, by_warp_or_thread, by_thread };

  // By loop: where its horizon ends, and why threads can't meet at one of those places.
  struct Outlook {
    std::vector<Sighting> ends;
    std::vector<Obstacle> obstacles;
  };

  std::vector<bool> blocks_with(Traits traits) const;
  BlockId barrier_straight_after(BlockId block) const;
  std::vector<BlockId> find_gathering_places() const;
  std::vector<bool> find_candidates() const;
  bool polls_as(Group group, LoopId loop) const;
  std::optional<Group> warp_group(LoopId loop) const;
  Obstacle obstacle_to_saving(BlockId block) const;
  Obstacle obstacle_to_polling(LoopId loop) const;
  Obstacle obstacle_to_meeting(BlockId block) const;
  Outlook look_ahead(Traits ends) const;
  Choice stop_apart(LoopId loop, Group group, bool may_meet) const;
  Choice choose_for(LoopId loop, Meeting meeting, bool warps_stay_whole) const;
  Choices choose_in_place(Meeting meeting) const;
  Choices gather_where_possible(const Choices& in_place) const;
  Choices choose_with_gatherings(const Choices& in_place) const;
  bool improves(const Choices& other, const Choices& choices) const;
  size_t count_spins_without_site(const Choices& choices) const;
  void give_way(const Waits& waits, Choices& choices) const;

  const Registers& registers_;
  const Flow& flow_;
  Traits traits_;
  const Invariants& invariants_;
  const Lengths& lengths_;
  const Pointers& pointers_;
  const Spins* spins_;
  bool tier_t_;
  bool tier_u_;
  bool gathering_;
  bool tier_p_;  // Its threads stop as in tier T, so it needs that too.
  Uniformity uniformity_;
  Meetings meetings_;
  std::vector<BlockId> gathering_places_;  // By loop; kNoBlock if it has none.
  std::vector<bool> candidates_;
  LiveSets live_;
  Products products_;
  Outlook barriers_;     // For other warps.
  Outlook first_waits_;  // For other lanes.
  std::vector<Sighting> collectives_;
};

}  // namespace hkc::ptx
