#include "ptx-inject/analysis/placement/pacing.h"

#include <algorithm>
#include <set>

#include "ptx-inject/analysis/threads/sync_graph.h"
#include "ptx-inject/analysis/threads/waits.h"

namespace hkc::ptx {
namespace {

constexpr uint64_t kTripsOfSwap = 4;
constexpr uint64_t kTripsOfUnknown = 32;  // Assumed of a long loop that cannot be made to count.
// Counting down takes three instructions, which is 1.2% of a round of this length.
constexpr uint64_t kRoundCost = 256;
constexpr uint64_t kMostCopies = 24;
constexpr uint64_t kLargestUnrolled = 2048;
// Heavy regions are charged apart if the loop's worst trip costs this many times its cheapest.
constexpr uint64_t kHeavyRatio = 8;
// A vote at a barrier after each round is worth it only if it spares polls nearly as frequent.
constexpr uint64_t kLeastHeavyCostWithBarrier = 2000;
constexpr uint64_t kSleepCost = 256;  // A sleep may last a millisecond.

uint64_t size_of(const Routine* callee) {
  uint64_t size = 0;
  if (callee) for_each_instruction(*callee, [&](const Instruction&) { ++size; });
  return size;
}

}  // namespace

LoopLengths::LoopLengths(const Program& program, const Registers& registers, const Invariants& invariants,
                         unsigned poll_instructions)
    : registers_(registers),
      invariants_(invariants),
      poll_instructions_(std::clamp<uint64_t>(poll_instructions, 1, kLargestCost)),
      block_costs_(registers.routine.blocks.size()),
      loops_(registers.flow.loops.size()) {
  const Flow& flow = registers.flow;
  for (const BlockId id : flow.order) {
    if (flow.loop_of[id] == kNoLoop) continue;
    const Block& block = registers.routine.blocks[id];
    Length& length = loops_[flow.loop_of[id]];
    uint64_t& cost = block_costs_[id];
    cost = block.code.size() + (block.selector() != kNoRegister || block.code.empty());
    length.size += cost;
    for (const Instruction& instruction : block.code) {
      if (instruction.is("nanosleep")) cost += kSleepCost;
      if (!instruction.any(kCall)) continue;
      length.calls = true;
      cost += size_of(program.callee_of(instruction));
    }
    length.own_cost += cost;
  }
  std::vector<uint64_t> inner_cost(loops_.size());
  for (LoopId loop = 0; loop < loops_.size(); ++loop) {
    Length& length = loops_[loop];
    length.counter = find_counter(registers, invariants, loop);
    std::optional<uint64_t> trips;
    for (const ExitTest& test : find_exit_tests(registers, invariants, loop))
      if (const auto most = test.counter ? most_trips(registers, loop, *test.counter) : std::nullopt)
        trips = std::min(*most, trips.value_or(*most));
    if (retries_swap(registers, loop)) trips = kTripsOfSwap;
    const uint64_t trip_cost = std::min(length.own_cost + inner_cost[loop], kLargestCost);
    const LoopId parent = flow.loops[loop].parent;
    // Such a loop is seldom as long as it could be, and is best left to the polls of the one around it.
    if (!trips && length.counter && parent != kNoLoop) {
      const std::optional<uint64_t> most = trips_through_shared_memory(registers, loop, *length.counter);
      if (most && *most * trip_cost <= poll_instructions_) trips = std::min(*most, kTripsOfUnknown);
    }
    const uint64_t cost = trips ? *trips * trip_cost : kLargestCost + 1;
    if (cost <= poll_instructions_) {
      length.short_trips = trips;
    } else {
      ++long_children_[parent];
    }
    if (parent == kNoLoop) continue;
    inner_cost[parent] += std::min(cost, kLargestCost);
    loops_[parent].size += length.size;
    loops_[parent].calls |= length.calls;
  }
}

// A strip is not cut short by what ran before it, so loops that follow each other share the time.
uint32_t LoopLengths::poll_interval_of(LoopId loop) const {
  const uint32_t siblings = std::clamp(long_children_.at(registers_.flow.loops[loop].parent), 2U, 16U);
  return std::max(1U, 2 * poll_instructions_ / siblings);
}

bool LoopLengths::can_strip(LoopId loop, Group group, const Site* outer, const Uniformity& uniformity) const {
  const Loop& shape = registers_.flow.loops[loop];
  const std::optional<Counter>& counter = loops_[loop].counter;
  if (!counter || (counter->bytes != 4 && counter->bytes != 8) || shape.latches != std::vector{counter->exit})
    return false;
  // The comparison is made again at the end of a strip, and must find what it found in the loop.
  const Instruction& compare = registers_.at(counter->compare);
  const RegisterId tested = compare.operands[3 - counter->bound_operand].reg;
  if (registers_.reads(compare.operands[0].reg).size() != 1 ||
      !registers_.precedes(*registers_.only_write_in(loop, tested), counter->compare))
    return false;
  if (group != Group::thread && !uniformity.is_uniform(counter->step.addend)) return false;
  if (shape.parent == kNoLoop) return true;

  // An inner loop's strips are charged in advance, to a budget that the loop around it must look at. A thread
  // that stops by itself can do that too.
  if (!outer || (outer->group != group && group != Group::thread) || counter->step.addend != kNoRegister ||
      shape.exits.size() != 1)
    return false;
  return group == Group::thread ||
         (uniformity.is_uniform(tested) && uniformity.is_uniform(counter->bound.reg));
}

void LoopLengths::strip_mine(LoopId loop, bool is_inner, Pacing& pacing) const {
  const Counter& counter = *loops_[loop].counter;
  pacing.strips = counter;
  pacing.poll_interval = poll_interval_of(loop);
  pacing.charges = is_inner;
  std::vector<RegisterId> inputs{counter.bound.reg, counter.tested.addend, counter.step.addend};
  std::erase_if(inputs,
                [&](RegisterId reg) { return reg == kNoRegister || !registers_.written_in(loop, reg); });
  pacing.strip_inputs = invariants_.rematerialize(inputs);
}

uint32_t LoopLengths::unroll_factor_of(LoopId loop, const Pacing& pacing, uint64_t worst) const {
  const uint64_t round = std::min<uint64_t>(kRoundCost, poll_instructions_);
  const uint64_t wanted = std::min((round + pacing.trip_cost - 1) / pacing.trip_cost, kMostCopies);
  if (pacing.heavy_regions.empty()) return wanted;
  // With no early exit, each copy may take the `worst` way before a poll.
  const uint64_t in_time = pacing.early_exit ? wanted : poll_instructions_ / worst;
  return std::max<uint64_t>(std::min({wanted, in_time, kLargestUnrolled / loops_[loop].size}), 1);
}

// In strips that lanes end by themselves, ptxas loads a parameter again on each trip unless two instructions
// read it. That matters in a tiny loop with a stride, which it would not unroll itself.
bool LoopLengths::may_reload_constants(LoopId loop) const {
  constexpr uint64_t kTiny = 24;
  constexpr size_t kManyConstants = 5;  // With the stride and the bound.
  const Length& length = loops_[loop];
  const std::vector<BlockId>& blocks = registers_.flow.loops[loop].blocks;
  if (length.own_cost > kTiny || length.calls || blocks.size() != 1 ||
      length.counter->step.addend == kNoRegister)
    return false;
  std::set<RegisterId> constants;
  for (const Instruction& instruction : registers_.routine.blocks[blocks[0]].code) {
    for_each_input(instruction, [&](RegisterId reg) {
      if (invariants_.contains(reg) && !registers_.written_in(loop, reg)) constants.insert(reg);
    });
  }
  return constants.size() >= kManyConstants;
}

// The plain comparison by which the loop's only latch leaves it, if that can be made again afterwards.
std::optional<Position> LoopLengths::find_last_test(LoopId loop) const {
  const Loop& shape = registers_.flow.loops[loop];
  const BlockId latch = shape.latches[0];
  const Block& block = registers_.routine.blocks[latch];
  if (shape.latches.size() != 1 || !block.condition || std::ranges::count(shape.exits, latch) == 0) return {};
  const std::optional<Position> test = registers_.only_write_in(loop, block.condition.reg);
  if (!test || test->block != latch || registers_.reads(block.condition.reg).size() != 1) return {};
  const Instruction& setp = registers_.at(*test);
  bool is_repeatable = setp.is("setp") && setp.operands.size() == 3 && is_register(setp.operands[0]);
  for (size_t later = test->index + 1; later < block.code.size(); ++later) {
    for_each_result(block.code[later], [&](RegisterId written) {
      for_each_input(setp, [&](RegisterId input) { is_repeatable &= input != written; });
    });
  }
  return is_repeatable ? test : std::nullopt;
}

// Whether all threads that make a trip of `loop` together come to `block`, or none does.
bool LoopLengths::is_passed_alike(LoopId loop, BlockId block, const Uniformity& uniformity) const {
  constexpr int kMostBranches = 8;
  const Flow& flow = registers_.flow;
  for (int branches = 0; branches < kMostBranches && flow.predecessors[block].size() == 1; ++branches) {
    block = flow.predecessors[block][0];
    if (uniformity.may_part(block)) return false;
    if (flow.once_a_trip(loop, block)) return true;
  }
  return false;
}

void LoopLengths::charge_heavy_regions(LoopId loop, Group group, const TripCost& trip,
                                       const Uniformity& uniformity, Pacing& pacing) const {
  // The lanes of a loose warp can stop only as long as they poll in step.
  if (trip.worst < kHeavyRatio * std::max(trip.light, trip.least) || group == Group::loose_warp) return;
  const auto is_alike = [&](const HeavyRegion& region) {
    return is_passed_alike(loop, region.block, uniformity);
  };
  const Group charged_group = std::ranges::all_of(trip.heavy_regions, is_alike) ? group : Group::thread;
  if (group == Group::cta && charged_group != group && trip.worst < kLeastHeavyCostWithBarrier) return;
  pacing.heavy_regions = trip.heavy_regions;
  pacing.charged_group = charged_group;
  pacing.trip_cost = trip.light;
  if (charged_group == group) pacing.early_exit = find_last_test(loop);
}

bool LoopLengths::pace_as_grouped(std::vector<Site>& sites, const std::vector<std::optional<size_t>>& site_of,
                                  const Uniformity& uniformity, const Products& products) const {
  const Flow& flow = registers_.flow;
  std::vector<bool> holds_site(flow.successors.size());
  for (const Site& site : sites)
    for (const BlockId header : site.outer_headers) holds_site[header] = true;

  bool is_cheaper_by_thread = false;
  TripCosts costs(flow, block_costs_);
  for (LoopId loop = 0; loop < loops_.size(); ++loop) {
    const Loop& shape = flow.loops[loop];
    const Length& length = loops_[loop];
    TripCost trip = costs.of(loop);
    if (!site_of[loop]) {
      costs.count_as(loop, length.short_trips.value_or(kTripsOfUnknown), std::move(trip));
      continue;
    }
    Site& site = sites[*site_of[loop]];
    Pacing pacing{
        .loop = shape, .trip_cost = static_cast<uint32_t>(trip.worst), .poll_interval = poll_instructions_};
    for (const BlockId source : flow.predecessors[shape.header])
      if (!flow.contains(loop, source)) pacing.entries.push_back(source);
    charge_heavy_regions(loop, site.group, trip, uniformity, pacing);
    const Site* outer =
        shape.parent != kNoLoop && site_of[shape.parent] ? &sites[*site_of[shape.parent]] : nullptr;
    if (holds_site[shape.header]) pacing.early_exit.reset();
    const bool may_strip = !holds_site[shape.header] && can_strip(loop, site.group, outer, uniformity);
    if (may_strip && (pacing.heavy_regions.empty() || pacing.early_exit)) {
      strip_mine(loop, outer != nullptr, pacing);
      pacing.checks_budget = outer && outer->group != site.group;
      if (site.group == Group::thread && may_reload_constants(loop)) pacing.unroll_factor = 2;
    } else if (!holds_site[shape.header] && !length.calls) {
      pacing.unroll_factor = unroll_factor_of(loop, pacing, trip.worst);
    }
    if (pacing.unroll_factor > 1) {
      const std::optional<std::vector<Position>> pins = products.pins_for_unrolling(loop, invariants_);
      if (pins) {
        pacing.pinned = *pins;
      } else {
        pacing.unroll_factor = 1;
      }
    }
    is_cheaper_by_thread |= !pacing.heavy_regions.empty() && pacing.charged_group != site.group &&
                            2 * uint64_t{pacing.unroll_factor} * pacing.trip_cost < kRoundCost;
    if (!pacing.heavy_regions.empty()) pacing.poll_interval = std::max(pacing.poll_interval / 2, 1U);
    // The last round before the loop is left ends in no poll, so the loop around it pays for that.
    const uint64_t round = pacing.early_exit ? trip.worst + (pacing.unroll_factor - 1) * trip.light
                                             : pacing.unroll_factor * trip.worst;
    costs.count_as(loop, 1, {.worst = round, .light = round});
    site.pacing = std::move(pacing);
  }
  return is_cheaper_by_thread;
}

void LoopLengths::pace(std::vector<Site>& sites, const std::vector<std::optional<size_t>>& site_of,
                       const Uniformity& uniformity, const Products& products) const {
  const bool is_cheaper_by_thread = pace_as_grouped(sites, site_of, uniformity, products);
  if (!is_cheaper_by_thread || (registers_.routine.traits & (kAnySync | kMatrix))) return;
  if (!std::ranges::all_of(sites, [](const Site& site) { return site.group == Group::warp; })) return;
  for (Site& site : sites) site.group = Group::thread;
  pace_as_grouped(sites, site_of, uniformity, products);
}

}  // namespace hkc::ptx
