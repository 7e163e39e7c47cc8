#include "ptx-inject/analysis/uniformity.h"

#include <algorithm>
#include <unordered_set>

#include "ptx-inject/analysis/invariants.h"

namespace hkc::ptx {

Uniformity::Uniformity(const Registers& registers, std::vector<bool> holds, Broadcasts broadcasts,
                       Races races)
    : registers_(registers),
      flow_(registers.flow),
      broadcasts_(std::move(broadcasts)),
      races_(races),
      holds_(holds),
      onward_(holds.size()),
      trusted_(holds.size()),
      left_early_(holds.size()) {
  spread(holds, flow_.predecessors, [](BlockId) { return true; });
  for (const BlockId block : flow_.order)
    for (const BlockId target : flow_.successors[block])
      if (holds[target]) onward_[block].push_back(target);
  join_ = flow_.post_dominators(onward_);

  size_t barriers = 0;
  for_each_instruction(registers.routine, [&](const Instruction& instruction) {
    barriers += instruction.any(kBarrier);
    if (instruction.any(kBarrier) && !instruction.any(kAligned)) has_only_aligned_barriers_ = false;
  });
  has_one_barrier_ = barriers == 1;
  for (LoopId loop = 0; loop < flow_.loops.size(); ++loop) {
    const std::vector<BlockId> exits = real_exits(loop);
    if (exits.size() == 1 && flow_.once_a_trip(loop, exits[0]) && onward_[exits[0]].size() == 2 &&
        passes_barrier(loop)) {
      trusted_[exits[0]] = true;
      trusted_exits_.emplace_back(loop, exits[0]);
    }
  }
  propagate();
  const std::vector<Split> found = find_barrier_trouble();
  if (races == Races::possible && has_only_aligned_barriers_ && (splits_barriers_ || skews_barriers_))
    discount_races(found);
  find_awaited();
  splits_collectives_ = splits_collectives();
}

bool Uniformity::has(BlockId block, Traits traits) const {
  return std::ranges::any_of(registers_.routine.blocks[block].code,
                             [&](const Instruction& instruction) { return instruction.any(traits); });
}

// After an unaligned barrier some threads may be a barrier ahead of the others.
void Uniformity::find_awaited() {
  const Traits levels = has_one_barrier_ ? kBarrier : kAligned;
  awaited_.resize(divergent_.size());
  for (const BlockId block : flow_.order)
    awaited_[block] = divergent_[block] && has(block, kBarrier | kCollective);
  for (const auto& [loop, exit] : trusted_exits_)
    for (const BlockId target : onward_[exit])
      if (left_early_[exit] && !flow_.contains(loop, target) && !has(target, levels)) awaited_[target] = true;
  spread(awaited_, onward_, [&](BlockId block) { return !has(block, levels); });
}

// Two warps may read memory that can change at different times.
bool Uniformity::varies_by_itself(const Instruction& instruction) const {
  if (!instruction.has_result()) return false;
  bool varies = false;
  for_each_source(instruction, [&](const Operand& operand) {
    varies |= operand.kind == Operand::Kind::special && !is_uniform_special(operand.name);
  });
  if (varies || instruction.any(kPure | kBarrier)) return varies;
  if (instruction.is("ldu") || loads_kernel_parameter(registers_.routine, instruction)) return false;
  if (!instruction.is("ld") || instruction.space() == Space::param) return true;
  if (broadcasts_.contains(&instruction)) return false;
  const bool is_plain_and_common =
      !instruction.any(kSignals | kSignalsInCta) &&
      (instruction.space() == Space::global || instruction.space() == Space::shared);
  return instruction.any(kLoads) && !(races_ == Races::none && is_plain_and_common);
}

void Uniformity::mark_varying(const Instruction& instruction) {
  for_each_result(instruction, [&](RegisterId reg) {
    if (!varies_[reg]) work_.push_back(reg);
    varies_[reg] = true;
  });
}

// Marks all that lies between `branch` and the block where its threads come together again. For a branch that
// is itself within such a region, that has been done.
void Uniformity::mark_divergent(BlockId branch) {
  if (onward_[branch].size() < 2 || trusted_[branch] || divergent_[branch]) return;
  std::vector<BlockId> work = onward_[branch];
  while (!work.empty()) {
    const BlockId block = work.back();
    work.pop_back();
    if (block == join_[branch] || std::exchange(reached_from_[block], branch) == branch) continue;
    work.insert(work.end(), onward_[block].begin(), onward_[block].end());
    if (divergent_[block]) continue;
    divergent_[block] = true;
    for (const Instruction& instruction : registers_.routine.blocks[block].code) mark_varying(instruction);
  }
}

void Uniformity::propagate() {
  divergent_.assign(holds_.size(), false);
  reached_from_.assign(holds_.size(), kNoBlock);
  varies_.assign(registers_.count(), false);
  for_each_instruction(registers_.routine, [&](const Instruction& instruction) {
    if (varies_by_itself(instruction)) mark_varying(instruction);
  });
  std::vector<BlockId> branches;
  while (!work_.empty()) {
    const RegisterId reg = work_.back();
    work_.pop_back();
    for (const Position read : registers_.reads(reg)) {
      if (registers_.is_branch(read)) {
        branches.push_back(read.block);
      } else if (!registers_.at(read).any(kBarrier)) {
        mark_varying(registers_.at(read));
      }
    }
    if (!work_.empty()) continue;
    // Early branches first: their regions hold those of many later ones.
    std::ranges::sort(branches);
    for (const BlockId branch : std::exchange(branches, {})) mark_divergent(branch);
  }
}

bool Uniformity::branches_alike(BlockId block) const {
  return trusted_[block] || is_uniform(registers_.routine.blocks[block].selector());
}

template <class Waits>
std::vector<BlockId> Uniformity::first_waits(BlockId from, BlockId until, Waits&& waits) const {
  std::vector<BlockId> found;
  std::unordered_set<BlockId> seen{until};
  for (std::vector<BlockId> work{from}; !work.empty();) {
    const BlockId block = work.back();
    work.pop_back();
    if (!seen.insert(block).second) continue;
    const std::vector<Instruction>& code = registers_.routine.blocks[block].code;
    if (!code.empty() && waits(block, code.front())) {
      found.push_back(block);
    } else {
      work.insert(work.end(), onward_[block].begin(), onward_[block].end());
    }
  }
  std::ranges::sort(found);
  return found;
}

// The branches where threads that part may come to different instructions of those that `waits` accepts.
template <class Waits>
std::vector<Uniformity::Split> Uniformity::splits(Waits&& waits) const {
  std::vector<Split> found;
  for (const BlockId branch : flow_.order) {
    if (onward_[branch].size() < 2 || branches_alike(branch)) continue;
    std::vector<BlockId> expected;
    for (const BlockId target : onward_[branch]) {
      std::vector<BlockId> first = first_waits(target, join_[branch], waits);
      if (first.empty()) continue;
      if (!expected.empty() && first != expected) {
        const bool shares_one = std::ranges::find_first_of(first, expected) != first.end();
        found.push_back({branch, !shares_one && onward_[branch].size() == 2});
        break;
      }
      expected = std::move(first);
    }
  }
  return found;
}

// Whether a thread may go around a barrier, and come to a later one while others are still at the first.
bool Uniformity::may_overtake() const {
  std::vector<bool> leads_to_barrier(join_.size());
  for (const BlockId block : flow_.order) leads_to_barrier[block] = has(block, kBarrier);
  spread(leads_to_barrier, flow_.predecessors, [](BlockId) { return true; });
  const auto is_barrier = [](BlockId, const Instruction& first) { return first.any(kBarrier); };
  return std::ranges::any_of(flow_.order, [&](BlockId branch) {
    const BlockId join = join_[branch];
    if (onward_[branch].size() < 2 || branches_alike(branch) || join == kNoBlock || !leads_to_barrier[join])
      return false;
    return std::ranges::any_of(
        onward_[branch], [&](BlockId target) { return !first_waits(target, join, is_barrier).empty(); });
  });
}

// Returns the branches that split barriers.
std::vector<Uniformity::Split> Uniformity::find_barrier_trouble() {
  if (!(registers_.routine.traits & kBarrier)) return {};
  for (const auto& [loop, exit] : trusted_exits_) {
    left_early_[exit] = !is_uniform(registers_.routine.blocks[exit].selector());
    skews_barriers_ |= left_early_[exit];
  }
  if (has_one_barrier_) return {};
  skews_barriers_ |=
      std::ranges::any_of(flow_.order, [&](BlockId id) { return divergent_[id] && has(id, kBarrier); });
  std::vector<Split> found = splits([](BlockId, const Instruction& first) { return first.any(kBarrier); });
  splits_barriers_ = !found.empty() || (skews_barriers_ && may_overtake());
  return found;
}

// PTX forbids taking aligned barriers apart, but it works, so programs do it: by a thread's position. One
// that did so by the outcome of a race would pair its barriers at random, with or without hkc. So a branch
// that only a race could split is trusted not to.
void Uniformity::discount_races(const std::vector<Split>& found) {
  const Uniformity race_free(registers_, holds_, broadcasts_, Races::none);
  splits_barriers_ = splits_barriers_ && race_free.splits_barriers_;
  skews_barriers_ = race_free.skews_barriers_;
  left_early_ = race_free.left_early_;
  if (splits_barriers_ || std::ranges::none_of(found, &Split::has_none_in_common)) return;
  for (const Split& split : found)
    if (split.has_none_in_common) trusted_[split.branch] = true;
  propagate();
}

// A collective in one loop may pair with a like one in another, each run by some of the lanes. Passing it
// then does not show that the whole warp is in the loop, and a vote there would wait for ever.
bool Uniformity::splits_collectives() const {
  return (registers_.routine.traits & kCollective) && flow_.loops.size() > 1 &&
         !splits([&](BlockId block, const Instruction& first) {
            return flow_.loop_of[block] != kNoLoop && registers_.meets_whole_warp(first);
          }).empty();
}

std::vector<BlockId> Uniformity::real_exits(LoopId loop) const {
  std::vector<BlockId> exits = flow_.loops[loop].exits;
  std::erase_if(exits, [&](BlockId exit) {
    return std::ranges::all_of(onward_[exit], [&](BlockId target) { return flow_.contains(loop, target); });
  });
  return exits;
}

// Whether each trip passes an instruction that `meets`, with all exits on one side of it. Whoever takes a
// back edge then either has just passed it or is sure to pass it next, and so do all the others.
template <class Meets>
bool Uniformity::meets_each_trip(LoopId loop, Meets&& meets) const {
  const std::vector<BlockId> exits = real_exits(loop);
  return std::ranges::any_of(flow_.loops[loop].blocks, [&](BlockId block) {
    if (!flow_.once_a_trip(loop, block) || std::ranges::none_of(registers_.routine.blocks[block].code, meets))
      return false;
    const size_t later =
        std::ranges::count_if(exits, [&](BlockId exit) { return flow_.dominates(block, exit); });
    return later == 0 || later == exits.size();
  });
}

bool Uniformity::passes_barrier(LoopId loop) const {
  if (!(registers_.routine.traits & kBarrier)) return false;
  return meets_each_trip(loop, [&](const Instruction& instruction) {
    return instruction.any(has_one_barrier_ ? kBarrier : kAligned);
  });
}

bool Uniformity::repeats_with_cta(LoopId loop) const {
  const auto is_taken_alike = [&](BlockId exit) { return !divergent_[exit] && branches_alike(exit); };
  const BlockId header = flow_.loops[loop].header;
  return (!divergent_[header] && !awaited_[header] &&
          std::ranges::all_of(real_exits(loop), is_taken_alike)) ||
         passes_barrier(loop);
}

std::vector<BlockId> Uniformity::reunions() const {
  if (skews_barriers_ || splits_barriers_) return std::vector(join_.size(), kNoBlock);
  std::vector<bool> is_common(join_.size());
  for (const BlockId block : flow_.order) {
    is_common[block] = is_common[block] || (!divergent_[block] && !awaited_[block]);
    const std::vector<Instruction>& code = registers_.routine.blocks[block].code;
    if (code.empty() || !code.front().any(kAligned)) continue;
    // All come to an aligned barrier, and so to the only way there.
    for (BlockId way = block; !is_common[way];) {
      is_common[way] = true;
      const std::vector<BlockId>& sources = flow_.predecessors[way];
      if (sources.size() == 1 && flow_.successors[sources[0]].size() == 1) way = sources[0];
    }
  }
  std::vector<BlockId> reunion = join_;
  for (const BlockId start : flow_.order) {
    std::vector<BlockId> path{start};
    while (reunion[path.back()] != kNoBlock && !is_common[reunion[path.back()]])
      path.push_back(reunion[path.back()]);
    for (const BlockId block : path) reunion[block] = reunion[path.back()];
  }
  return reunion;
}

bool Uniformity::repeats_with_warp(LoopId loop) const {
  return repeats_with_cta(loop) || meets_each_trip(loop, [&](const Instruction& instruction) {
           return (instruction.any(kMatrix) && !instruction.guard) ||
                  (!splits_collectives_ && registers_.meets_whole_warp(instruction));
         });
}

}  // namespace hkc::ptx
