#include "ptx-inject/analysis/threads/uniformity.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_set>

#include "ptx-inject/analysis/values/invariants.h"

namespace hkc::ptx {
namespace {

bool is_barrier(BlockId, const Instruction& first) { return first.any(kBarrier); }

// By block: a bit for the kind of collective that it starts with, if that may be for the whole warp. Only
// those of one kind can pair with each other.
std::vector<uint64_t> find_kinds_of_collective(const Registers& registers) {
  std::vector<uint64_t> kinds(registers.flow.successors.size());
  std::map<std::string, size_t> numbers;
  for (const BlockId block : registers.flow.order) {
    const std::vector<Instruction>& code = registers.routine.blocks[block].code;
    const Operand* mask = code.empty() ? nullptr : member_mask(code.front());
    if (mask && (registers.meets_whole_warp(code.front()) || !registers.constant(*mask)))
      kinds[block] =
          uint64_t{1} << numbers.emplace(code.front().mnemonic(), numbers.size()).first->second % 64;
  }
  return kinds;
}

// If so, a generic address that is the same in all threads may lead each to a word of its own.
bool has_generic_local_address(const Routine& kernel) {
  bool found = false;
  for_each_instruction(kernel, [&](const Instruction& instruction) {
    found |= instruction.is("cvta") && instruction.space() == Space::local;
  });
  return found || !kernel.head.is_kernel;
}

// By block: a number that never falls along an edge.
std::vector<uint32_t> number_stages(const Flow& flow) {
  std::vector<uint32_t> stages(flow.successors.size());
  for (uint32_t i = 0; i < flow.order.size() && flow.reducible; ++i) stages[flow.order[i]] = i;
  for (const Loop& loop : flow.loops)
    if (loop.parent == kNoLoop)
      for (const BlockId block : loop.blocks) stages[block] = stages[loop.header];
  return stages;
}

}  // namespace

Uniformity::Uniformity(const Registers& registers, std::vector<bool> holds, Broadcasts broadcasts,
                       Races races)
    : registers_(registers),
      flow_(registers.flow),
      broadcasts_(std::move(broadcasts)),
      races_(races),
      generic_may_be_local_(races == Races::possible || has_generic_local_address(registers.routine)),
      stages_(number_stages(flow_)),
      holds_(holds),
      onward_(holds.size()),
      trusted_(holds.size()),
      left_early_(holds.size()) {
  spread(holds, flow_.predecessors, [](BlockId) { return true; });
  for (const BlockId block : flow_.order)
    for (const BlockId target : flow_.successors[block])
      if (holds[target]) onward_[block].push_back(target);
  join_ = find_joins();

  size_t barriers = 0;
  for (const BlockId block : flow_.order) {
    if (!has(block, kBarrier)) continue;
    const LoopId loop = flow_.loop_of[block];
    has_one_barrier_ = ++barriers == 1 && (loop == kNoLoop || flow_.loops[loop].parent == kNoLoop);
    has_only_aligned_barriers_ &= has(block, kAligned);
  }
  for (LoopId loop = 0; loop < flow_.loops.size(); ++loop) {
    const std::vector<BlockId> exits = real_exits(loop);
    if (exits.size() == 1 && flow_.once_a_trip(loop, exits[0]) && onward_[exits[0]].size() == 2 &&
        passes_barrier(loop)) {
      trusted_[exits[0]] = true;
      trusted_exits_.emplace_back(loop, exits[0]);
    }
  }
  may_exit_unhindered_ = find_unhindered_exits();
  lingering_ = find_lingering();
  find_varying();
  const std::vector<Split> found = find_barrier_trouble();
  if (races == Races::possible && has_only_aligned_barriers_ && (splits_barriers_ || skews_barriers_))
    discount_races(found);
  if (splits_barriers_) {
    find_varying();
    for (const auto& [loop, exit] : trusted_exits_) left_early_[exit] = may_leave_early(exit);
  }
  find_awaited();
  find_loose_lanes();
}

// A loop that threads leave only to exit is taken to end at its latch, so that a branch in its header has a
// join.
std::vector<BlockId> Uniformity::find_joins() const {
  Edges edges = onward_;
  for (LoopId loop = 0; loop < flow_.loops.size(); ++loop) {
    const Loop& shape = flow_.loops[loop];
    if (shape.parent == kNoLoop && shape.latches.size() == 1 && edges[shape.latches[0]].size() == 1 &&
        real_exits(loop).empty())
      edges[shape.latches[0]].clear();
  }
  return flow_.post_dominators(edges);
}

bool Uniformity::has(BlockId block, Traits traits) const {
  return std::ranges::any_of(registers_.routine.blocks[block].code,
                             [&](const Instruction& instruction) { return instruction.any(traits); });
}

// After an unaligned barrier some threads may be a barrier ahead of the others.
bool Uniformity::levels_threads(BlockId block) const {
  return has(block, has_one_barrier_ ? kBarrier : kAligned);
}

void Uniformity::find_awaited() {
  awaited_.resize(divergent_.size());
  for (const BlockId block : flow_.order)
    awaited_[block] = divergent_[block] && has(block, kBarrier | kCollective);
  for (const auto& [loop, exit] : trusted_exits_)
    for (const BlockId target : onward_[exit])
      if (left_early_[exit] && !flow_.contains(loop, target) && !levels_threads(target))
        awaited_[target] = true;
  spread(awaited_, onward_, [&](BlockId block) { return !levels_threads(block); });
}

// Two warps may read memory that can change at different times.
bool Uniformity::varies_by_itself(const Instruction& instruction) const {
  if (!instruction.has_result()) return false;
  bool varies = false;
  for_each_source(instruction, [&](const Operand& operand) {
    varies |= operand.kind == Operand::Kind::special && !is_uniform_special(operand.name);
  });
  if (varies || instruction.any(kPure)) return varies;
  // What a barrier gives or guards is the same only for threads that pass the same one together.
  if (instruction.any(kBarrier) || broadcasts_.contains(&instruction)) return splits_barriers_;
  if (instruction.is("ldu") || loads_kernel_parameter(registers_.routine, instruction)) return false;
  if (!instruction.is("ld") || instruction.space() == Space::param) return true;
  const std::optional<Space> space = instruction.space();
  const bool is_plain_and_common =
      !instruction.any(kSignals | kSignalsInCta) &&
      (space ? space == Space::global || space == Space::shared : !generic_may_be_local_);
  return instruction.any(kLoads) && !(races_ == Races::none && is_plain_and_common);
}

void Uniformity::mark_varying(Position write) {
  for_each_result(registers_.at(write), [&](RegisterId reg) {
    if (stages_[write.block] >= varies_from_[reg]) return;
    varies_from_[reg] = stages_[write.block];
    work_.push_back(reg);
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
    for (Position at{block, 0}; !registers_.is_branch(at); ++at.index) mark_varying(at);
  }
}

void Uniformity::propagate() {
  divergent_.assign(holds_.size(), false);
  reached_from_.assign(holds_.size(), kNoBlock);
  varies_from_.assign(registers_.count(), kNever);
  for (const BlockId block : flow_.order)
    for (Position at{block, 0}; !registers_.is_branch(at); ++at.index)
      if (varies_by_itself(registers_.at(at))) mark_varying(at);
  for (const Position write : doubted_) mark_varying(write);
  std::vector<BlockId> branches;
  while (!work_.empty()) {
    const RegisterId reg = work_.back();
    work_.pop_back();
    for (const Position read : registers_.reads(reg)) {
      if (registers_.is_branch(read)) {
        branches.push_back(read.block);
      } else if (stages_[read.block] >= varies_from_[reg] && !registers_.at(read).any(kBarrier)) {
        mark_varying(read);
      }
    }
    if (!work_.empty()) continue;
    // Early branches first: their regions hold those of many later ones.
    std::ranges::sort(branches);
    for (const BlockId branch : std::exchange(branches, {})) mark_divergent(branch);
  }
}

// A thread that left before the rest, and could not exit without a barrier, would wait at another aligned
// barrier than they do. So then none does.
bool Uniformity::may_leave_early(BlockId exit) const {
  if (is_uniform(registers_.routine.blocks[exit].selector())) return false;
  const auto escapes = [&](BlockId target) {
    return may_exit_unhindered_[target] && !flow_.contains(flow_.loop_of[exit], target);
  };
  return !has_only_aligned_barriers_ || splits_barriers_ || std::ranges::any_of(onward_[exit], escapes) ||
         leads_to_one_barrier_both_ways(exit);
}

bool Uniformity::may_linger(BlockId branch) const {
  return std::ranges::any_of(onward_[branch], [&](BlockId target) { return lingering_[target]; });
}

// Threads that leave a trusted loop in different trips take different values out of it. That matters if they
// linger. Returns whether it found any such value that was taken to be uniform.
bool Uniformity::mark_values_of_early_exits() {
  const size_t known = doubted_.size();
  for (const auto& trusted : trusted_exits_) {
    const LoopId loop = trusted.first;
    if (!may_leave_early(trusted.second) || !may_linger(trusted.second)) continue;
    const auto is_outside = [&](Position read) { return !flow_.contains(loop, read.block); };
    for (const BlockId block : flow_.loops[loop].blocks) {
      for (Position at{block, 0}; !registers_.is_branch(at); ++at.index) {
        for_each_result(registers_.at(at), [&](RegisterId reg) {
          if (varies_from_[reg] > stages_[block] && std::ranges::any_of(registers_.reads(reg), is_outside))
            doubted_.push_back(at);
        });
      }
    }
  }
  return doubted_.size() != known;
}

void Uniformity::find_varying() {
  do {
    propagate();
  } while (mark_values_of_early_exits());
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

// The branches where threads that part may come to different barriers.
std::vector<Uniformity::Split> Uniformity::find_splits() const {
  std::vector<Split> found;
  for (const BlockId branch : flow_.order) {
    if (onward_[branch].size() < 2 || branches_alike(branch)) continue;
    std::vector<BlockId> expected;
    for (const BlockId target : onward_[branch]) {
      std::vector<BlockId> first = first_waits(target, join_[branch], is_barrier);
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
  return std::ranges::any_of(flow_.order, [&](BlockId branch) {
    const BlockId join = join_[branch];
    if (onward_[branch].size() < 2 || branches_alike(branch) || join == kNoBlock || !leads_to_barrier[join])
      return false;
    return std::ranges::any_of(
        onward_[branch], [&](BlockId target) { return !first_waits(target, join, is_barrier).empty(); });
  });
}

// Whether threads that leave a loop early may meet the rest at the very same barrier, in another round of a
// loop around it. To meet them at any other would break the rule of aligned barriers.
bool Uniformity::may_lap(BlockId exit) const {
  return left_early_[exit] && leads_to_one_barrier_both_ways(exit);
}

bool Uniformity::leads_to_one_barrier_both_ways(BlockId exit) const {
  const std::vector<BlockId> one = first_waits(onward_[exit][0], kNoBlock, is_barrier);
  return std::ranges::find_first_of(one, first_waits(onward_[exit][1], kNoBlock, is_barrier)) != one.end();
}

// Returns the branches that split barriers.
std::vector<Uniformity::Split> Uniformity::find_barrier_trouble() {
  if (!(registers_.routine.traits & kBarrier)) return {};
  for (const auto& [loop, exit] : trusted_exits_) {
    left_early_[exit] = may_leave_early(exit);
    skews_barriers_ |= left_early_[exit];
  }
  if (has_one_barrier_) return {};
  skews_barriers_ |=
      std::ranges::any_of(flow_.order, [&](BlockId id) { return divergent_[id] && has(id, kBarrier); });
  std::vector<Split> found = find_splits();
  splits_barriers_ =
      !found.empty() || (skews_barriers_ && may_overtake()) ||
      std::ranges::any_of(trusted_exits_, [&](const auto& entry) { return may_lap(entry.second); });
  return found;
}

std::vector<bool> Uniformity::find_unhindered_exits() const {
  const auto has_no_barrier = [&](BlockId block) { return !has(block, kBarrier); };
  std::vector<bool> marked(holds_.size());
  for (const BlockId block : flow_.order)
    marked[block] = flow_.successors[block].empty() && has_no_barrier(block);
  spread(marked, flow_.predecessors, has_no_barrier);
  return marked;
}

// The blocks from which a thread can get to a long loop or a collective, and then exit, with no barrier on
// the way.
std::vector<bool> Uniformity::find_lingering() const {
  const auto has_no_barrier = [&](BlockId block) { return !has(block, kBarrier); };
  std::vector<bool> marked = may_exit_unhindered_;
  for (const BlockId block : flow_.order) marked[block] = marked[block] && holds_[block];
  spread(marked, flow_.predecessors, has_no_barrier);
  return marked;
}

// PTX forbids taking aligned barriers apart, but it works, so programs do it: by a thread's position. One
// that did so by the outcome of a race would pair its barriers at random, with or without hkc. So a branch
// that only a race could split is trusted not to, if each way from it must come to a barrier or exit soon.
// Threads that linger on their way out break no rule, however they came to leave.
void Uniformity::discount_races(const std::vector<Split>& found) {
  const Uniformity race_free(registers_, holds_, broadcasts_, Races::none);
  splits_barriers_ = splits_barriers_ && race_free.splits_barriers_;
  if (!splits_barriers_) {
    for (const Split& split : found)
      if (split.has_none_in_common && !may_linger(split.branch)) trusted_[split.branch] = true;
    for (const BlockId branch : flow_.order)
      if (!branches_alike(branch) && race_free.branches_alike(branch) && must_agree_on_barrier(branch))
        trusted_[branch] = true;
    doubted_.clear();
    find_varying();
  }
  skews_barriers_ = race_free.skews_barriers_;
  for (const auto& [loop, exit] : trusted_exits_) {
    left_early_[exit] = race_free.left_early_[exit] || (may_leave_early(exit) && may_linger(exit));
    skews_barriers_ |= left_early_[exit];
  }
}

// Whether `branch` goes around a barrier, as `if (*alpha != 0) { ... __syncthreads(); }` does, and threads
// that disagreed there would not just be on their way out: they would come to another barrier, or go round a
// loop to the same branch.
bool Uniformity::must_agree_on_barrier(BlockId branch) const {
  const std::vector<BlockId>& targets = onward_[branch];
  const BlockId join = join_[branch];
  if (targets.size() != 2 || join == kNoBlock) return false;
  const LoopId loop = flow_.loop_of[branch];
  const auto stays = [&](BlockId block) { return loop != kNoLoop && flow_.contains(loop, block); };
  if (may_linger(branch) && !(stays(join) && std::ranges::all_of(targets, stays))) return false;
  return std::ranges::any_of(targets,
                             [&](BlockId target) { return !first_waits(target, join, is_barrier).empty(); });
}

// By block: the `kinds` of collective at which a lane that starts there may first meet its whole warp.
std::vector<uint64_t> Uniformity::find_next_collectives(const std::vector<uint64_t>& kinds) const {
  std::vector<uint64_t> next = kinds;
  std::vector<BlockId> passed;
  std::ranges::copy_if(flow_.order | std::views::reverse, std::back_inserter(passed), [&](BlockId block) {
    return kinds[block] != 0 ? !registers_.meets_whole_warp(registers_.routine.blocks[block].code.front())
                             : !levels_threads(block);
  });
  for (bool changed = true; std::exchange(changed, false);) {
    for (const BlockId block : passed) {
      const uint64_t before = next[block];
      for (const BlockId target : onward_[block]) next[block] |= next[target];
      changed |= next[block] != before;
    }
  }
  return next;
}

// Lanes meet at any two collectives of one kind. So if those that part can come to one before they join, and
// the others to one like it anywhere, the warp may be out of step from there to the next barrier. Passing a
// collective then does not show that the whole warp is in one loop, and a vote there could wait for ever.
void Uniformity::find_loose_lanes() {
  loose_.resize(holds_.size());
  if (races_ == Races::none || !(registers_.routine.traits & kCollective)) return;
  const std::vector<uint64_t> kinds = find_kinds_of_collective(registers_);
  const std::vector<uint64_t> next = find_next_collectives(kinds);
  const auto meets = [&](BlockId block, const Instruction&) {
    return kinds[block] != 0 || levels_threads(block);
  };
  for (const BlockId branch : flow_.order) {
    const std::vector<BlockId>& targets = onward_[branch];
    if (targets.size() < 2 || !may_part(branch)) continue;
    for (const BlockId taken : targets) {
      uint64_t before_join = 0;
      for (const BlockId block : first_waits(taken, join_[branch], meets)) before_join |= next[block];
      for (const BlockId other : targets) {
        if (other == taken || (before_join & next[other]) == 0) continue;
        loose_[taken] = loose_[other] = true;
      }
    }
  }
  spread(loose_, onward_, [&](BlockId block) { return !levels_threads(block); });
  for (BlockId block = 0; block < kinds.size(); ++block)
    if (loose_[block] && kinds[block] != 0) pairing_collectives_.push_back(block);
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

std::vector<BlockId> Uniformity::reconvergence_points() const {
  if (splits_barriers_) return std::vector(join_.size(), kNoBlock);
  std::vector<bool> is_common(join_.size());
  for (const BlockId block : flow_.order) {
    is_common[block] = is_common[block] || (!skews_barriers_ && !divergent_[block] && !awaited_[block]);
    const std::vector<Instruction>& code = registers_.routine.blocks[block].code;
    if (code.empty() || !code.front().any(kAligned)) continue;
    // All come to an aligned barrier, and so to the only way there.
    for (BlockId way = block; !is_common[way];) {
      is_common[way] = true;
      const std::vector<BlockId>& sources = flow_.predecessors[way];
      if (sources.size() == 1 && flow_.successors[sources[0]].size() == 1) way = sources[0];
    }
  }
  std::vector<BlockId> points = join_;
  for (const BlockId start : flow_.order) {
    std::vector<BlockId> path{start};
    while (points[path.back()] != kNoBlock && !is_common[points[path.back()]])
      path.push_back(points[path.back()]);
    for (const BlockId block : path) points[block] = points[path.back()];
  }
  return points;
}

// A thread that may exit on the way would not be expected at the collective.
std::vector<BlockId> Uniformity::warp_meeting_points() const {
  const auto is_meeting = [&](BlockId block) {
    const std::vector<Instruction>& code = registers_.routine.blocks[block].code;
    return !code.empty() && registers_.meets_whole_warp(code.front()) && !loose_[block];
  };
  // The first block with a barrier or a collective: kNoBlock until one is seen, and kSeveral after another.
  constexpr BlockId kSeveral = kNoBlock - 1;
  std::vector<BlockId> points(join_.size(), kNoBlock);
  std::vector<BlockId> work;
  const auto waits = [&](BlockId block) { return has(block, kBarrier | kCollective); };
  for (const BlockId block : flow_.order) {
    if (!waits(block) && !flow_.successors[block].empty()) continue;
    points[block] = is_meeting(block) ? block : kSeveral;
    work.push_back(block);
  }
  while (!work.empty()) {
    const BlockId block = work.back();
    work.pop_back();
    for (const BlockId source : flow_.predecessors[block]) {
      if (points[source] == points[block] || points[source] == kSeveral || waits(source)) continue;
      points[source] = points[source] == kNoBlock ? points[block] : kSeveral;
      work.push_back(source);
    }
  }
  std::ranges::replace(points, kSeveral, kNoBlock);
  return points;
}

bool Uniformity::meets_warp_each_trip(LoopId loop) const {
  return meets_each_trip(loop, [&](const Instruction& each) { return registers_.meets_whole_warp(each); });
}

bool Uniformity::passes_collective(LoopId loop) const {
  const Loop& shape = flow_.loops[loop];
  const auto is_on_each_trip = [&](LoopId inner) {
    return std::ranges::all_of(
        shape.latches, [&](BlockId latch) { return flow_.dominates(flow_.loops[inner].header, latch); });
  };
  return meets_warp_each_trip(loop) || std::ranges::any_of(shape.children, [&](LoopId inner) {
           return is_on_each_trip(inner) && passes_collective(inner);
         });
}

bool Uniformity::repeats_with_warp(LoopId loop) const {
  const auto is_aligned = [](const Instruction& each) { return each.any(kMatrix) && !each.guard; };
  return repeats_with_cta(loop) || meets_each_trip(loop, is_aligned) ||
         (meets_warp_each_trip(loop) &&
          std::ranges::none_of(flow_.loops[loop].blocks, [&](BlockId block) { return loose_[block]; }));
}

}  // namespace hkc::ptx
