#include "ptx-inject/analysis/stops.h"

#include <algorithm>

namespace hkc::ptx {

size_t count_sites(const Choices& choices) {
  return std::ranges::count_if(choices, [](const auto& entry) { return entry.second.group.has_value(); });
}

Stops::Stops(const Program& program, const Registers& registers, const Invariants& invariants,
             const Lengths& lengths, const Pointers& pointers, const Spins* spins, bool tier_p)
    : registers_(registers),
      flow_(registers.flow),
      traits_(registers.routine.traits),
      invariants_(invariants),
      lengths_(lengths),
      pointers_(pointers),
      spins_(spins),
      tier_p_(tier_p),
      uniformity_(program, registers, blocks_with(kBarrier | kCollective)),
      meetings_(registers, uniformity_),
      gathering_places_(find_gathering_places()),
      candidates_(find_candidates()),
      live_(find_live(registers, candidates_, [](RegisterId, Position) { return true; })),
      products_(registers, candidates_) {}

// The headers of long loops, and the blocks that have any of `traits`.
std::vector<bool> Stops::blocks_with(Traits traits) const {
  std::vector<bool> marked(flow_.successors.size());
  for (const BlockId block : flow_.order)
    for (const Instruction& instruction : registers_.routine.blocks[block].code)
      if (instruction.any(traits)) marked[block] = true;
  for (LoopId loop = 0; loop < flow_.loops.size(); ++loop)
    if (lengths_.is_long(loop)) marked[flow_.loops[loop].header] = true;
  return marked;
}

std::vector<BlockId> Stops::find_gathering_places() const {
  std::vector<BlockId> places(flow_.loops.size(), kNoBlock);
  if (!(traits_ & (kBarrier | kCollective))) return places;
  const std::vector<BlockId> reunions = uniformity_.reunions();
  for (LoopId loop = 0; loop < places.size(); ++loop) {
    const BlockId header = flow_.loops[loop].header;
    BlockId place = reunions[header];
    if (!lengths_.is_long(loop) || place == kNoBlock || flow_.dominates(place, header)) continue;
    // Within a loop the vote costs each trip something. A kernel that waits can't do without it.
    const LoopId around = flow_.loop_of[place];
    if (around != kNoLoop && (!spins_ || around == loop || !flow_.contains(around, header))) continue;
    place = meetings_.barrier_straight_after(place).value_or(place);
    if (!spins_ || spins_->may_add_barrier(place)) places[loop] = place;
  }
  return places;
}

std::vector<bool> Stops::find_candidates() const {
  std::vector<bool> candidates = blocks_with(tier_p_ ? kBarrier | kCollective : 0);
  for (const BlockId place : gathering_places_)
    if (place != kNoBlock) candidates[place] = true;
  return candidates;
}

bool Stops::polls_as(Group group, LoopId loop) const {
  const bool repeats =
      group == Group::cta ? uniformity_.repeats_with_cta(loop) : uniformity_.repeats_with_warp(loop);
  return repeats && (!spins_ || spins_->may_add_vote(loop, group));
}

Obstacle Stops::obstacle_to_saving(BlockId block) const {
  for (const RegisterId reg : live_[block]) {
    if (registers_.routine.head.registers[reg].lanes != 1) return "a vector register is live there";
    if (pointers_.of(reg).kind == Origin::Kind::unknown && !invariants_.contains(reg))
      return "a value that depends on a shared or local address in an unknown way is live there";
  }
  return nullptr;
}

Obstacle Stops::obstacle_to_polling(LoopId loop) const {
  if (const Obstacle obstacle = obstacle_to_saving(flow_.loops[loop].header)) return obstacle;
  return products_.fuse_across_header(loop) ? "stopping there could split a fused multiply-add" : nullptr;
}

Obstacle Stops::obstacle_to_meeting(BlockId block) const {
  const Instruction& first = registers_.routine.blocks[block].code.front();
  if (!first.any(kBarrier) && !registers_.meets_whole_warp(first))
    return "its threads may part ways, and then use a collective of part of a warp";
  if (products_.cross(block)) return "stopping at the barrier or collective after it could change rounding";
  return obstacle_to_saving(block);
}

// Threads, or warps, stop by themselves and wait for the rest.
Choice Stops::stop_apart(LoopId loop, Group group, bool may_meet) const {
  Choice choice;
  if (traits_ & kBarrier) choice.barriers = meetings_.horizon(loop, kBarrier).stops;
  if (group == Group::thread) {
    choice.first_waits =
        traits_ & kCollective ? meetings_.horizon(loop, kBarrier | kCollective).stops : choice.barriers;
    choice.crosses_collective = std::ranges::any_of(
        choice.first_waits, [&](BlockId block) { return !(meetings_.traits_of(block) & kBarrier); });
  }
  const bool must_meet = choice.crosses_collective || !choice.barriers.empty();
  if ((traits_ & kMatrix) && (group == Group::thread || must_meet))
    return {.obstacle = "its threads may part ways, in a kernel with matrix instructions"};
  if (must_meet && !may_meet) {
    return {.obstacle = choice.barriers.empty()
                            ? "its threads may part ways before a warp collective, which takes tier P"
                            : "its threads may part ways before a barrier, which takes tier P"};
  }
  for (const auto* blocks : {&choice.first_waits, &choice.barriers})
    for (const BlockId block : *blocks)
      if (const Obstacle obstacle = obstacle_to_meeting(block)) return {.obstacle = obstacle};
  choice.group = group;
  return choice;
}

// The fewer threads a poll holds up, the better. But ptxas keeps a warp's common values in uniform
// registers only where it sees that the lanes stay together, so they do if they can in every loop.
Choice Stops::choose_for(LoopId loop, Meeting meeting, bool warps_stay_whole) const {
  const bool may_meet = meeting != Meeting::none;
  if (const Obstacle obstacle = obstacle_to_polling(loop)) return {.obstacle = obstacle};
  if (!warps_stay_whole) {
    Choice by_thread = stop_apart(loop, Group::thread, may_meet);
    const bool suits = meeting == Meeting::by_thread || !by_thread.crosses_collective;
    if ((by_thread.group && suits) || !polls_as(Group::warp, loop)) return by_thread;
  }
  Choice by_warp = stop_apart(loop, Group::warp, may_meet);
  if (by_warp.group || may_meet || !polls_as(Group::cta, loop)) return by_warp;
  return {.group = Group::cta};
}

// A larger group polls by a count that all its threads share. None of them may get past such a count while
// another stands still, or they would disagree on it after a resume.
void Stops::give_way(const Meetings& meetings, Choices& choices) const {
  for (const Group larger : {Group::cta, Group::warp}) {
    std::vector<BlockId> latches;
    for (const auto& [loop, choice] : choices)
      if (choice.group == larger) std::ranges::copy(flow_.loops[loop].latches, std::back_inserter(latches));
    if (latches.empty()) continue;
    std::ranges::sort(latches);
    const auto is_latch = [&](BlockId block) { return std::ranges::binary_search(latches, block); };
    const Traits waits = larger == Group::cta ? kBarrier : kBarrier | kCollective;
    for (auto& [loop, choice] : choices)
      if (choice.group && *choice.group < larger &&
          std::ranges::any_of(meetings.horizon(loop, waits).passed, is_latch))
        choice = {.obstacle = "its threads may part ways before a loop in which they stop together"};
  }
}

Choices Stops::choose_in_place(Meeting meeting) const {
  Choices choices;
  bool warps_stay_whole = meeting != Meeting::by_thread;
  for (LoopId loop = 0; loop < flow_.loops.size(); ++loop)
    warps_stay_whole = warps_stay_whole && (!lengths_.is_long(loop) || polls_as(Group::warp, loop));
  for (LoopId loop = 0; loop < flow_.loops.size(); ++loop)
    if (lengths_.is_long(loop)) choices[loop] = choose_for(loop, meeting, warps_stay_whole);
  give_way(meetings_, choices);
  return choices;
}

// A thread that stops skips all that lies before the place, so nobody may be waiting for it on the way.
Choice Stops::gather(LoopId loop, const Meetings& meetings) const {
  const BlockId place = gathering_places_[loop];
  if (place == kNoBlock || obstacle_to_polling(loop) || products_.cross(place) || obstacle_to_saving(place))
    return {};
  const auto is_next = [&](Traits waits) {
    return meetings.horizon(loop, waits).stops == std::vector{place};
  };
  if (is_next(kBarrier | kCollective)) return {.group = Group::thread, .gathers_at = place};
  if (!(traits_ & kMatrix) && polls_as(Group::warp, loop) && is_next(kBarrier))
    return {.group = Group::warp, .gathers_at = place};
  return {};
}

// Each place is a new barrier, which the threads of other loops must not leave waiting either.
Choices Stops::choose_with_gatherings(const Choices& in_place) const {
  Meetings with_every_place = meetings_;
  for (const auto& [loop, choice] : in_place)
    if (gathering_places_[loop] != kNoBlock && !polls_as(Group::cta, loop))
      with_every_place.add_barrier(gathering_places_[loop]);
  Choices gathered;
  Meetings meetings = meetings_;
  for (const auto& [loop, choice] : in_place) {
    gathered[loop] = polls_as(Group::cta, loop) ? Choice{} : gather(loop, with_every_place);
    if (gathered[loop].group) meetings.add_barrier(gathered[loop].gathers_at);
  }
  for (auto& [loop, choice] : gathered) {
    if (choice.group) continue;
    choice = in_place.at(loop);
    if (choice.group == Group::cta || (choice.group && meetings.horizon(loop, kBarrier).stops.empty()))
      continue;
    if (polls_as(Group::cta, loop) && !obstacle_to_polling(loop)) {
      choice = {.group = Group::cta};
    } else if (choice.group) {
      choice = {.obstacle = "its threads may part ways before a barrier, which takes tier P"};
    }
  }
  give_way(meetings, gathered);
  return gathered;
}

// Whether `other` is the better of the two. A site in each loop that may wait comes first.
bool Stops::improves(const Choices& other, const Choices& choices) const {
  if (spins_) {
    const size_t gaps = count_spins_without_site(choices);
    const size_t other_gaps = count_spins_without_site(other);
    if (gaps != other_gaps) return other_gaps < gaps;
  }
  const auto is_kept = [&](const auto& entry) { return !entry.second.group || other.at(entry.first).group; };
  return count_sites(other) > count_sites(choices) && std::ranges::all_of(choices, is_kept);
}

size_t Stops::count_spins_without_site(const Choices& choices) const {
  return std::ranges::count_if(
      choices, [&](const auto& entry) { return !entry.second.group && spins_->may_wait(entry.first); });
}

Choices Stops::choose() const {
  Choices choices = choose_in_place(Meeting::none);
  const auto consider = [&](const auto& make) {
    if (count_sites(choices) == choices.size()) return;
    Choices other = make();
    if (improves(other, choices)) choices = std::move(other);
  };
  if (!(traits_ & (kBarrier | kCollective))) return choices;
  consider([&] { return choose_with_gatherings(choices); });
  if (!tier_p_) return choices;
  // If nothing helps, what keeps tier P from helping says the most.
  const bool is_hopeless = spins_ ? count_spins_without_site(choices) != 0 : count_sites(choices) == 0;
  if (is_hopeless) {
    choices = choose_in_place(Meeting::by_warp_or_thread);
  } else {
    consider([&] { return choose_in_place(Meeting::by_warp_or_thread); });
  }
  consider([&] { return choose_in_place(Meeting::by_thread); });
  return choices;
}

}  // namespace hkc::ptx
