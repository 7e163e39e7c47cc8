#include "ptx-inject/analysis/placement/tiers.h"

#include <algorithm>

namespace hkc::ptx {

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
      gathering_(options.gathering),
      tier_p_(options.tier_p && options.tier_t),
      uniformity_(program, registers, blocks_with(kAnySync)),
      sync_graph_(registers, uniformity_),
      gathering_points_(find_gathering_points()),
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

std::vector<BlockId> TierSelector::find_gathering_points() const {
  std::vector<BlockId> places(flow_.loops.size(), kNoBlock);
  if (!gathering_ || !(traits_ & kAnySync)) return places;
  const std::vector<BlockId> points = uniformity_.reconvergence_points();
  for (LoopId loop = 0; loop < places.size(); ++loop) {
    const BlockId header = flow_.loops[loop].header;
    BlockId place = points[header];
    if (!lengths_.is_long(loop) || place == kNoBlock || flow_.dominates(place, header)) continue;
    // Within a loop the vote costs each trip something. A kernel that waits can't do without it.
    const LoopId around = flow_.loop_of[place];
    if (around != kNoLoop && (!spins_ || around == loop || !flow_.contains(around, header))) continue;
    place = barrier_straight_after(place);
    if (!spins_ || spins_->may_add_barrier(place)) places[loop] = place;
  }
  return places;
}

std::vector<bool> TierSelector::find_candidates() const {
  std::vector<bool> candidates = blocks_with(tier_p_ ? kAnySync : 0);
  for (const BlockId place : gathering_points_)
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
  return products_.fuse_across_header(loop) ? "stopping there could split a fused multiply-add" : nullptr;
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
    return {.obstacle = meets_cta ? "its threads may part ways before a barrier, which takes tier P"
                                  : "its threads may part ways before a warp collective, which takes tier P"};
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
  std::vector<LoopId> loops;
  for (const auto& [loop, choice] : in_place) {
    if (gathering_points_[loop] == kNoBlock || polls_as(Group::cta, loop)) continue;
    syncs[gathering_points_[loop]] |= kBarrier;
    loops.push_back(loop);
  }
  Choices gathered;
  if (loops.empty()) return gathered;
  const std::vector<BlockPair> next_syncs = sync_graph_.find_ends(syncs, kAnySync);
  const std::vector<BlockPair> next_barriers = sync_graph_.find_ends(syncs, kBarrier);
  for (const LoopId loop : loops) {
    const BlockId place = gathering_points_[loop];
    if (obstacle_to_polling(loop) || products_.cross(place) || obstacle_to_saving(place)) continue;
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
      entry->second = {.obstacle = "its threads may part ways before a barrier, which takes tier P"};
    }
  }
  drop_conflicting_groups(syncs, choices);
  return choices;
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
