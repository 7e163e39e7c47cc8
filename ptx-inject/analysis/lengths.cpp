#include "ptx-inject/analysis/lengths.h"

#include <algorithm>

#include "ptx-inject/analysis/waits.h"

namespace hkc::ptx {
namespace {

constexpr uint64_t kLargestCost = uint64_t{1} << 28;  // Budgets are signed 32-bit registers.
constexpr uint64_t kTripsOfSwap = 4;
constexpr uint64_t kTripsOfUnknown = 32;  // Assumed of a long loop that cannot be made to count.
// Counting down takes three instructions, which is 1.2% of a round of this length.
constexpr uint64_t kRoundCost = 256;
constexpr uint64_t kMostCopies = 24;
constexpr uint64_t kSleepCost = 256;  // A sleep may last a millisecond.

uint64_t size_of(const Routine* callee) {
  uint64_t size = 0;
  if (callee) for_each_instruction(*callee, [&](const Instruction&) { ++size; });
  return size;
}

}  // namespace

Lengths::Lengths(const Program& program, const Registers& registers, const Invariants& invariants,
                 unsigned poll_instructions)
    : registers_(registers),
      invariants_(invariants),
      poll_instructions_(std::clamp<uint64_t>(poll_instructions, 1, kLargestCost)),
      loops_(registers.flow.loops.size()) {
  const Flow& flow = registers.flow;
  for (const BlockId id : flow.order) {
    if (flow.loop_of[id] == kNoLoop) continue;
    const Block& block = registers.routine.blocks[id];
    Length& length = loops_[flow.loop_of[id]];
    length.own_cost += block.code.size() + (block.selector() != kNoRegister || block.code.empty());
    for (const Instruction& instruction : block.code) {
      if (instruction.is("nanosleep")) length.own_cost += kSleepCost;
      if (!instruction.any(kCall)) continue;
      length.calls = true;
      length.own_cost += size_of(program.callee_of(instruction));
    }
  }
  std::vector<uint64_t> inner_cost(loops_.size());
  for (LoopId loop = 0; loop < loops_.size(); ++loop) {
    Length& length = loops_[loop];
    length.counter = find_counter(registers, invariants, loop);
    std::optional<uint64_t> trips =
        length.counter ? most_trips(registers, loop, *length.counter) : std::nullopt;
    if (retries_swap(registers, loop)) trips = kTripsOfSwap;
    const uint64_t trip_cost = std::min(length.own_cost + inner_cost[loop], kLargestCost);
    const uint64_t cost = trips ? *trips * trip_cost : kLargestCost + 1;
    const LoopId parent = flow.loops[loop].parent;
    if (cost <= poll_instructions_) {
      length.short_trips = trips;
    } else {
      ++long_children_[parent];
    }
    if (parent == kNoLoop) continue;
    inner_cost[parent] += std::min(cost, kLargestCost);
    loops_[parent].calls |= length.calls;
  }
}

// A strip is not cut short by what ran before it, so loops that follow each other share the time.
uint32_t Lengths::allowance_of(LoopId loop) const {
  const uint32_t siblings = std::clamp(long_children_.at(registers_.flow.loops[loop].parent), 2U, 16U);
  return std::max(1U, 2 * poll_instructions_ / siblings);
}

bool Lengths::can_strip(LoopId loop, Group group, const Site* outer, const Uniformity& uniformity) const {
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

  // An inner loop's strips are charged in advance, to a budget that the loop around it must look at.
  if (!outer || outer->group != group || counter->step.addend != kNoRegister || shape.exits.size() != 1)
    return false;
  return group == Group::thread ||
         (uniformity.is_uniform(tested) && uniformity.is_uniform(counter->bound.reg));
}

void Lengths::pace(std::vector<Site>& sites, const std::vector<std::optional<size_t>>& site_of,
                   const Uniformity& uniformity, const Products& products) const {
  const Flow& flow = registers_.flow;
  std::vector<bool> holds_site(flow.successors.size());
  for (const Site& site : sites)
    for (const BlockId header : site.within) holds_site[header] = true;

  std::vector<uint64_t> inner_cost(loops_.size());
  for (LoopId loop = 0; loop < loops_.size(); ++loop) {
    const Loop& shape = flow.loops[loop];
    const Length& length = loops_[loop];
    const uint64_t trip_cost = std::min(length.own_cost + inner_cost[loop], kLargestCost);
    uint64_t uncounted_trips = length.short_trips.value_or(kTripsOfUnknown);
    if (site_of[loop]) {
      Site& site = sites[*site_of[loop]];
      Pacing pacing{
          .loop = shape, .trip_cost = static_cast<uint32_t>(trip_cost), .allowance = poll_instructions_};
      for (const BlockId source : flow.predecessors[shape.header])
        if (!flow.contains(loop, source)) pacing.entries.push_back(source);
      const Site* outer =
          shape.parent != kNoLoop && site_of[shape.parent] ? &sites[*site_of[shape.parent]] : nullptr;
      if (!holds_site[shape.header] && can_strip(loop, site.group, outer, uniformity)) {
        pacing.strips = length.counter;
        pacing.allowance = allowance_of(loop);
        pacing.charges = outer != nullptr;
        std::vector<RegisterId> inputs{length.counter->bound.reg, length.counter->tested.addend,
                                       length.counter->step.addend};
        std::erase_if(
            inputs, [&](RegisterId reg) { return reg == kNoRegister || !registers_.written_in(loop, reg); });
        pacing.strip_inputs = invariants_.recipe(inputs);
      } else if (!holds_site[shape.header] && !length.calls && !products.leave_trip(loop)) {
        const uint64_t round = std::min<uint64_t>(kRoundCost, poll_instructions_);
        pacing.copies = std::min((round + trip_cost - 1) / trip_cost, kMostCopies);
      }
      uncounted_trips = pacing.copies;
      site.pacing = std::move(pacing);
    }
    if (shape.parent != kNoLoop) inner_cost[shape.parent] += uncounted_trips * trip_cost;
  }
}

}  // namespace hkc::ptx
