#include "ptx-inject/analysis/placement/tiers.h"

#include <algorithm>
#include <set>

namespace hkc::ptx {
namespace {

constexpr Obstacle kPartsBeforeBarrier = "its threads may part ways before a barrier, which takes tier P";
constexpr Obstacle kPartsBeforeCollective =
    "its threads may part ways before a warp collective, which takes tier P";

}  // namespace

size_t count_sites(const Choices& choices) {
  return std::ranges::count_if(choices, [](const auto& entry) { return entry.second.group.has_value(); });
}

TierSelector::TierSelector(const Program& program, const Registers& registers, const Invariants& invariants,
                           const LoopLengths& lengths, const Pointers& pointers, const SpinLoops* spins,
                           const RewriteOptions& options)
    : registers_(registers),
      flow_(registers.flow),
      traits_(registers.routine.traits),
      invariants_(invariants),
      lengths_(lengths),
      pointers_(pointers),
      spins_(spins),
      tier_t_(options.tier_t),
      tier_u_(options.tier_u),
      tier_p_(options.tier_p && options.tier_t),
      uniformity_(program, registers, blocks_with(kAnySync)),
      sync_graph_(registers, uniformity_),
      common_points_(options.gathering && (traits_ & kAnySync) ? uniformity_.reconvergence_points()
                                                               : std::vector<BlockId>{}),
      gathering_points_(find_gathering_points()),
      warps_may_gather_(options.gathering && tier_t_ && !spins_ && (traits_ & kCollective) &&
                        !(traits_ & kMatrix)),
      warp_collectives_(warps_may_gather_ ? for_warps(uniformity_.warp_meeting_points())
                                          : std::vector<BlockId>{}),
      warp_joins_(warps_may_gather_ ? for_warps(common_points_) : std::vector<BlockId>{}),
      candidates_(find_candidates()),
      live_(find_live(registers, candidates_, [](RegisterId, Position) { return true; })),
      products_(registers, candidates_),
      barriers_(look_ahead(kBarrier)),
      first_syncs_(look_ahead(kAnySync)),
      collectives_(sync_graph_.find(sync_graph_.syncs(), kAnySync, [&](BlockId block) {
        return sync_graph_.syncs()[block] == kCollective;
      })) {}

// The headers of long loops, and the blocks that have any of `traits`.
std::vector<bool> TierSelector::blocks_with(Traits traits) const {
  std::vector<bool> marked(flow_.successors.size());
  for (const BlockId block : flow_.order)
    for (const Instruction& instruction : registers_.routine.blocks[block].code)
      if (instruction.any(traits)) marked[block] = true;
  for (LoopId loop = 0; loop < flow_.loops.size(); ++loop)
    if (lengths_.is_long(loop)) marked[flow_.loops[loop].header] = true;
  return marked;
}

// The barrier that `block` runs into with no branch, merge or collective on the way; failing that, `block`.
BlockId TierSelector::barrier_straight_after(BlockId block) const {
  const SyncTraits& syncs = sync_graph_.syncs();
  BlockId last = block;
  while (!syncs[last] && flow_.successors[last].size() == 1 &&
         flow_.predecessors[flow_.successors[last][0]].size() == 1)
    last = flow_.successors[last][0];
  return syncs[last] & kBarrier ? last : block;
}

// Whether the threads that stop in `loop` can skip ahead to `place`, and later be led back.
bool TierSelector::lies_after(BlockId place, LoopId loop) const {
  if (place == kNoBlock) return false;
  const BlockId header = flow_.loops[loop].header;
  const LoopId around = flow_.loop_of[place];
  return !flow_.dominates(place, header) &&
         (around == kNoLoop || (around != loop && flow_.contains(around, header)));
}

// A barrier in a loop that has none would make its warps keep in step, so threads gather past such a loop. A
// kernel that waits can't do without that barrier.
std::vector<BlockId> TierSelector::find_gathering_points() const {
  std::vector<BlockId> places(flow_.loops.size(), kNoBlock);
  if (common_points_.empty()) return places;
  std::vector<bool> has_barrier(places.size());
  for (const BlockId block : flow_.order)
    if (sync_graph_.syncs()[block] & kBarrier)
      for (LoopId loop = flow_.loop_of[block]; loop != kNoLoop; loop = flow_.loops[loop].parent)
        has_barrier[loop] = true;
  for (LoopId loop = 0; loop < places.size(); ++loop) {
    if (!lengths_.is_long(loop)) continue;
    LoopId nest = loop;
    while (!spins_ && flow_.loops[nest].parent != kNoLoop && !has_barrier[flow_.loops[nest].parent])
      nest = flow_.loops[nest].parent;
    BlockId place = common_points_[flow_.loops[loop].header];
    for (size_t steps = flow_.loops[nest].blocks.size();
         !spins_ && !has_barrier[nest] && steps > 0 && place != kNoBlock && flow_.contains(nest, place);
         --steps)
      place = common_points_[place];
    if (!lies_after(place, nest)) continue;
    place = barrier_straight_after(place);
    if (!spins_ || spins_->may_add_barrier(place)) places[loop] = place;
  }
  return places;
}

// Those of `points`, which are by block, at which the lanes of each loop could gather.
std::vector<BlockId> TierSelector::for_warps(const std::vector<BlockId>& points) const {
  std::vector<BlockId> places(flow_.loops.size(), kNoBlock);
  for (LoopId loop = 0; loop < places.size(); ++loop) {
    const BlockId place = points[flow_.loops[loop].header];
    if (lengths_.is_long(loop) && lies_after(place, loop)) places[loop] = place;
  }
  return places;
}

std::vector<bool> TierSelector::find_candidates() const {
  std::vector<bool> candidates = blocks_with(tier_p_ ? kAnySync : 0);
  for (const auto* places : {&gathering_points_, &warp_collectives_, &warp_joins_})
    for (const BlockId place : *places)
      if (place != kNoBlock) candidates[place] = true;
  return candidates;
}

bool TierSelector::polls_as(Group group, LoopId loop) const {
  if (group == Group::cta && (!tier_u_ || uniformity_.splits_barriers())) return false;
  const bool repeats =
      group == Group::cta ? uniformity_.repeats_with_cta(loop) : uniformity_.repeats_with_warp(loop);
  return repeats && (!spins_ || spins_->may_add_vote(loop, group));
}

// A loose warp may never come to stop, which a spinning one must.
std::optional<Group> TierSelector::warp_group(LoopId loop) const {
  if (polls_as(Group::warp, loop)) return Group::warp;
  const bool is_loose = uniformity_.passes_collective(loop) && !(spins_ && spins_->may_wait(loop));
  return is_loose ? std::optional(Group::loose_warp) : std::nullopt;
}

Obstacle TierSelector::obstacle_to_saving(BlockId block) const {
  for (const RegisterId reg : live_[block]) {
    if (registers_.routine.head.registers[reg].lanes != 1) return "a vector register is live there";
    if (pointers_.of(reg).kind == Origin::Kind::unknown && !invariants_.contains(reg))
      return "a value that depends on a shared or local address in an unknown way is live there";
  }
  return nullptr;
}

Obstacle TierSelector::obstacle_to_polling(LoopId loop) const {
  if (const Obstacle obstacle = obstacle_to_saving(flow_.loops[loop].header)) return obstacle;
  return products_.fuse_across_header(loop, invariants_) ? "stopping there could split a fused multiply-add"
                                                         : nullptr;
}

Obstacle TierSelector::obstacle_to_sync_site(BlockId block) const {
  const Instruction& first = registers_.routine.blocks[block].code.front();
  if (!first.any(kBarrier) && !registers_.meets_whole_warp(first))
    return "its threads may part ways, and then use a collective of part of a warp";
  if (products_.cross(block)) return "stopping at the barrier or collective after it could change rounding";
  return obstacle_to_saving(block);
}

TierSelector::Frontiers TierSelector::look_ahead(Traits ends) const {
  const SyncTraits& syncs = sync_graph_.syncs();
  Frontiers frontiers{sync_graph_.find_ends(syncs, ends), std::vector<Obstacle>(flow_.loops.size())};
  if (!tier_p_) return frontiers;
  std::vector<Obstacle> obstacles(syncs.size());
  for (const BlockId block : flow_.order)
    if (syncs[block] & ends) obstacles[block] = obstacle_to_sync_site(block);
  // Collectives that may pair with each other all get a vote, or none does.
  const std::vector<BlockId>& pairing = uniformity_.pairing_collectives();
  if (const auto worst = std::ranges::find_if(pairing, [&](BlockId id) { return obstacles[id]; });
      worst != pairing.end())
    for (const BlockId block : pairing) obstacles[block] = obstacles[*worst];
  const std::vector<BlockPair> seen =
      sync_graph_.find(syncs, ends, [&](BlockId id) { return obstacles[id] != nullptr; });
  for (LoopId loop = 0; loop < seen.size(); ++loop)
    if (seen[loop]) frontiers.obstacles[loop] = obstacles[seen[loop].first];
  return frontiers;
}

// Threads, or warps, stop by themselves and wait for the rest.
Choice TierSelector::stop_apart(LoopId loop, Group group, bool may_meet) const {
  if (!tier_t_) return {.obstacle = kRuledOut};
  const bool meets_cta{barriers_.ends[loop]};
  const bool crosses_collective = group == Group::thread && collectives_[loop];
  const bool must_meet = crosses_collective || meets_cta;
  if ((traits_ & kMatrix) && (group == Group::thread || must_meet))
    return {.obstacle = "its threads may part ways, in a kernel with matrix instructions"};
  if (must_meet && !may_meet) {
    return {.obstacle = meets_cta ? kPartsBeforeBarrier : kPartsBeforeCollective};
  }
  if (group == Group::thread && first_syncs_.obstacles[loop])
    return {.obstacle = first_syncs_.obstacles[loop]};
  if (barriers_.obstacles[loop]) return {.obstacle = barriers_.obstacles[loop]};
  return {.group = group, .meets = must_meet, .crosses_collective = crosses_collective};
}

// The fewer threads a poll holds up, the better. But ptxas keeps a warp's common values in uniform
// registers only where it sees that the lanes stay together, so they do if they can in every loop.
Choice TierSelector::choose_for(LoopId loop, TierP tier_p, bool warps_stay_whole) const {
  const bool may_meet = tier_p != TierP::off;
  if (const Obstacle obstacle = obstacle_to_polling(loop)) return {.obstacle = obstacle};
  const std::optional<Group> lanes = warp_group(loop);
  if (!warps_stay_whole) {
    Choice by_thread = stop_apart(loop, Group::thread, may_meet);
    const bool suits = tier_p == TierP::by_thread || !by_thread.crosses_collective;
    if ((by_thread.group && suits) || !lanes) return by_thread;
  }
  Choice by_warp = stop_apart(loop, *lanes, may_meet);
  if (by_warp.group || may_meet || !polls_as(Group::cta, loop)) return by_warp;
  return {.group = Group::cta};
}

// A larger group polls by a count that all its threads share. None of them may get past such a count while
// another stands still, or they would disagree on it after a resume.
void TierSelector::drop_conflicting_groups(const SyncTraits& syncs, Choices& choices) const {
  for (const Group larger : {Group::cta, Group::warp}) {
    const auto is_smaller = [&](const auto& entry) {
      return entry.second.group && *entry.second.group < (larger == Group::cta ? larger : Group::loose_warp);
    };
    if (std::ranges::none_of(choices, is_smaller)) continue;
    const Traits ends = larger == Group::cta ? kBarrier : kAnySync;
    std::vector<bool> counts(syncs.size());
    for (const auto& [loop, choice] : choices)
      if (choice.group == larger)
        for (const BlockId latch : flow_.loops[loop].latches) counts[latch] = !(syncs[latch] & ends);
    const std::vector<BlockPair> passed =
        sync_graph_.find(syncs, ends, [&](BlockId block) { return counts[block]; });
    for (auto& entry : choices)
      if (is_smaller(entry) && passed[entry.first])
        entry.second = {.obstacle = "its threads may part ways before a loop in which they stop together"};
  }
}

Choices TierSelector::choose_in_place(TierP tier_p) const {
  Choices choices;
  bool warps_stay_whole = tier_p != TierP::by_thread;
  for (LoopId loop = 0; loop < flow_.loops.size(); ++loop)
    warps_stay_whole = warps_stay_whole && (!lengths_.is_long(loop) || warp_group(loop));
  for (LoopId loop = 0; loop < flow_.loops.size(); ++loop)
    if (lengths_.is_long(loop)) choices[loop] = choose_for(loop, tier_p, warps_stay_whole);
  drop_conflicting_groups(sync_graph_.syncs(), choices);
  return choices;
}

// A thread that stops skips all that lies before the place, so nobody may be waiting for it on the way.
Choices TierSelector::gather_where_possible(const Choices& in_place) const {
  SyncTraits syncs = sync_graph_.syncs();
  // The threads of a uniform loop vote there, unless some may have skipped it from a divergent one in its
  // nest.
  std::set<std::pair<LoopId, BlockId>> left_nests;
  const auto nest_of = [&](LoopId loop) {
    const BlockId place = gathering_points_[loop];
    while (flow_.loops[loop].parent != kNoLoop && !flow_.contains(flow_.loops[loop].parent, place))
      loop = flow_.loops[loop].parent;
    return std::pair(loop, place);
  };
  for (const auto& [loop, choice] : in_place)
    if (gathering_points_[loop] != kNoBlock && !polls_as(Group::cta, loop)) left_nests.insert(nest_of(loop));
  std::vector<LoopId> loops;
  for (const auto& [loop, choice] : in_place) {
    if (gathering_points_[loop] == kNoBlock ||
        (polls_as(Group::cta, loop) && (spins_ || !left_nests.contains(nest_of(loop)))))
      continue;
    syncs[gathering_points_[loop]] |= kBarrier;
    loops.push_back(loop);
  }
  Choices gathered;
  if (loops.empty()) return gathered;
  const std::vector<BlockPair> next_syncs = sync_graph_.find_ends(syncs, kAnySync);
  const std::vector<BlockPair> next_barriers = sync_graph_.find_ends(syncs, kBarrier);
  for (const LoopId loop : loops) {
    const BlockId place = gathering_points_[loop];
    if (obstacle_to_polling(loop) || products_.fuse_across(place) || obstacle_to_saving(place)) continue;
    if (next_syncs[loop].is_only(place)) {
      gathered[loop] = {.group = Group::thread, .gathers_at = place};
    } else if (!(traits_ & kMatrix) && warp_group(loop) && next_barriers[loop].is_only(place)) {
      gathered[loop] = {.group = warp_group(loop), .gathers_at = place};
    }
  }
  return gathered;
}

// Each place is a new barrier, which the threads of other loops must not leave waiting either.
Choices TierSelector::choose_with_gatherings(const Choices& in_place) const {
  Choices choices = gather_where_possible(in_place);
  if (choices.empty()) return in_place;
  SyncTraits syncs = sync_graph_.syncs();
  for (const auto& [loop, choice] : choices) syncs[choice.gathers_at] |= kBarrier;
  const std::vector<BlockPair> next_barriers = sync_graph_.find_ends(syncs, kBarrier);
  for (const auto& [loop, before] : in_place) {
    const auto [entry, stays_in_place] = choices.emplace(loop, before);
    if (!stays_in_place || before.group == Group::cta || (before.group && !next_barriers[loop])) continue;
    if (polls_as(Group::cta, loop) && !obstacle_to_polling(loop)) {
      entry->second = {.group = Group::cta};
    } else if (before.group) {
      entry->second = {.obstacle = kPartsBeforeBarrier};
    }
  }
  drop_conflicting_groups(syncs, choices);
  return choices;
}

// The kernel's own barriers and collectives, and the votes of the gatherings among `choices`.
SyncTraits TierSelector::syncs_with(const Choices& choices) const {
  SyncTraits syncs = sync_graph_.syncs();
  for (const auto& [loop, choice] : choices)
    if (choice.gathers_at != kNoBlock)
      syncs[choice.gathers_at] |= choice.gathered == Group::cta ? kBarrier : kCollective;
  return syncs;
}

// Gives the loops that have no site one of `places`. A warp that has gathered waits for the rest of its CTA,
// so none may be waiting for it at a barrier.
Choices TierSelector::gather_warps(Choices choices, const std::vector<BlockId>& places) const {
  const std::vector<BlockPair> next_barriers = sync_graph_.find_ends(syncs_with(choices), kBarrier);
  for (auto& [loop, choice] : choices) {
    const BlockId place = places[loop];
    if (!choice.group && place != kNoBlock && !next_barriers[loop] && !obstacle_to_polling(loop) &&
        !products_.fuse_across(place) && !obstacle_to_saving(place))
      choice = {.group = Group::thread, .gathers_at = place, .gathered = Group::warp};
  }
  drop_conflicting_groups(syncs_with(choices), choices);
  return choices;
}

// These votes are where the kernel has no collective. A lane that stops must skip none on its way there, and
// no lane may be left waiting there for one that has stopped in another loop.
Choices TierSelector::gather_warps_at_joins(const Choices& before) const {
  const Choices choices = gather_warps(before, warp_joins_);
  SyncTraits syncs = syncs_with(choices);
  std::vector<bool> is_new(syncs.size());
  for (const auto& [loop, choice] : choices) {
    if (!choice.group || before.at(loop).group) continue;
    is_new[choice.gathers_at] = true;
    syncs[choice.gathers_at] |=
        kBarrier;  // All threads come there together, so nothing before it matters after it.
  }
  const std::vector<BlockPair> next_syncs = sync_graph_.find_ends(syncs, kAnySync);
  const std::vector<BlockPair> next_votes =
      sync_graph_.find(syncs, kAnySync, [&](BlockId block) { return is_new[block]; });
  const bool is_sound = std::ranges::all_of(choices, [&](const auto& entry) {
    const auto& [loop, choice] = entry;
    const bool meets_new_vote = next_votes[loop] || !before.at(loop).group;
    return choice.group != Group::thread || !meets_new_vote || next_syncs[loop].is_only(choice.gathers_at);
  });
  return is_sound ? choices : before;
}

// Whether `other` is the better of the two. A site in each loop that may wait comes first.
bool TierSelector::improves(const Choices& other, const Choices& choices) const {
  if (spins_) {
    const size_t gaps = count_spins_without_site(choices);
    const size_t other_gaps = count_spins_without_site(other);
    if (gaps != other_gaps) return other_gaps < gaps;
  }
  const auto is_kept = [&](const auto& entry) { return !entry.second.group || other.at(entry.first).group; };
  return count_sites(other) > count_sites(choices) && std::ranges::all_of(choices, is_kept);
}

size_t TierSelector::count_spins_without_site(const Choices& choices) const {
  return std::ranges::count_if(
      choices, [&](const auto& entry) { return !entry.second.group && spins_->may_wait(entry.first); });
}

Choices TierSelector::choose() const {
  Choices choices = choose_in_place(TierP::off);
  const auto consider = [&](const auto& make) {
    if (count_sites(choices) == choices.size()) return;
    Choices other = make();
    if (improves(other, choices)) choices = std::move(other);
  };
  if (!(traits_ & kAnySync)) return choices;
  consider([&] { return choose_with_gatherings(choices); });
  if (warps_may_gather_) {
    consider([&] { return gather_warps(choices, warp_collectives_); });
    consider([&] { return gather_warps_at_joins(choices); });
  }
  if (!tier_p_) return choices;
  // If nothing helps, what keeps tier P from helping says the most.
  const bool is_hopeless = spins_ ? count_spins_without_site(choices) != 0 : count_sites(choices) == 0;
  if (is_hopeless) {
    choices = choose_in_place(TierP::by_warp_or_thread);
  } else {
    consider([&] { return choose_in_place(TierP::by_warp_or_thread); });
  }
  consider([&] { return choose_in_place(TierP::by_thread); });
  return choices;
}

}  // namespace hkc::ptx
