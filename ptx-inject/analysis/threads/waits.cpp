#include "ptx-inject/analysis/threads/waits.h"

#include <algorithm>
#include <array>
#include <limits>

#include "ptx-inject/analysis/values/evolution.h"
#include "ptx-inject/analysis/values/pointers.h"
#include "ptx-inject/analysis/values/slice.h"

namespace hkc::ptx {
namespace {

// Where the value that `reader` finds in a register was made, looking through copies.
struct Source {
  Position write;
  int trips_ago = 0;

  bool operator==(const Source&) const = default;
};

std::optional<Source> source_of(const Registers& registers, LoopId loop, Position reader, size_t operand) {
  constexpr int kMostCopies = 8;
  int trips_ago = 0;
  for (int copies = 0; copies < kMostCopies; ++copies) {
    const std::vector<Operand>& operands = registers.at(reader).operands;
    if (operand >= operands.size() || !is_register(operands[operand])) break;
    const std::optional<Position> write = registers.only_write_in(loop, operands[operand].reg);
    if (!write || !registers.flow.once_a_trip(loop, write->block)) break;
    if (!registers.precedes(*write, reader)) ++trips_ago;
    if (!is_copy(registers.at(*write))) return Source{*write, trips_ago};
    reader = *write;
    operand = 1;
  }
  return std::nullopt;
}

// Whether `exit` leaves the loop when a swap returns what the one before it did, which it expected.
bool leaves_on_swap(const Registers& registers, LoopId loop, BlockId exit) {
  const Block& block = registers.routine.blocks[exit];
  if (!block.condition || !registers.flow.once_a_trip(loop, exit)) return false;
  const std::optional<Position> test = registers.only_write_in(loop, block.condition.reg);
  if (!test || !registers.flow.once_a_trip(loop, test->block)) return false;
  const Instruction& compare = registers.at(*test);
  const bool stays_if_true = registers.flow.contains(loop, block.taken) != block.condition.negated;
  if (!compare.is("setp") || compare.operands.size() != 3 || !compare.has(stays_if_true ? "ne" : "eq"))
    return false;
  std::optional<Source> now = source_of(registers, loop, *test, 1);
  std::optional<Source> before = source_of(registers, loop, *test, 2);
  if (!now || !before) return false;
  if (now->trips_ago > before->trips_ago) std::swap(now, before);
  const Instruction& swap = registers.at(now->write);
  return swap.is("atom") && swap.has("cas") && now->trips_ago == 0 && *before == Source{now->write, 1} &&
         source_of(registers, loop, now->write, 2) == before;
}

// The traits of `instruction`, or of all that it calls.
Traits deep_traits(const Program& program, const Instruction& instruction) {
  if (!instruction.any(kCall)) return instruction.traits;
  const Routine* callee = program.callee_of(instruction);
  // Any other call makes the compiler load again, as a fence does.
  return !callee || is_math_helper(callee->head.name) ? 0 : callee->traits | kSignals;
}

Wait wait_among(const Program& program, const Routine& routine, const std::vector<BlockId>& blocks) {
  Wait wait;
  for (const BlockId block : blocks) {
    for (const Instruction& instruction : routine.blocks[block].code) {
      const Traits traits = deep_traits(program, instruction);
      if (traits & kSignals) return {Wait::For::other_cta, instruction.line};
      if (traits & kSignalsInCta) wait = {Wait::For::own_cta, instruction.line};
    }
  }
  return wait;
}

// The bytes of a variable that an access touches; all of them if that cannot be told.
struct Extent {
  int64_t begin = std::numeric_limits<int64_t>::min();
  int64_t end = std::numeric_limits<int64_t>::max();
  std::string_view variable;

  bool overlaps(const Extent& other) const {
    return variable.empty() || other.variable.empty() ||
           (variable == other.variable && begin < other.end && other.begin < end);
  }
};

const Operand& address_operand(const Instruction& access) {
  return access.operands[access.has_result() ? 1 : 0];
}

Extent extent_of(const Registers& registers, const Instruction& access) {
  constexpr int kMostSteps = 32;
  const Operand* base = &address_operand(access);
  int64_t offset = 0;
  for (int steps = 0; base->reg != kNoRegister; ++steps) {
    offset += base->value;
    const Instruction* write = registers.only_write(base->reg);
    if (!write || steps == kMostSteps) return {};
    const bool adds = write->is("add") && write->operands.size() == 3;
    const std::optional<int64_t> literal = adds ? registers.constant(write->operands[2]) : std::nullopt;
    if (!literal && !write->is("mov") && !write->is("cvta")) return {};
    offset += literal.value_or(0);
    base = &write->operands.at(1);
  }
  offset += base->value;
  const size_t lanes = std::max<size_t>(access.operands.at(access.has_result() ? 0 : 1).elements.size(), 1);
  return {offset, offset + static_cast<int64_t>(lanes * size_of(access.type().value_or(Type::b128))),
          base->name};
}

template <class Test>
std::vector<Position> find_in(const Registers& registers, const Cycle& cycle, Test&& test) {
  std::vector<Position> found;
  for (const BlockId block : cycle.blocks)
    for (Position at{block, 0}; !registers.is_branch(at); ++at.index)
      if (test(registers.at(at))) found.push_back(at);
  return found;
}

// Threads that meet on each trip cannot be spinning on each other.
bool meets_at_barrier(const Registers& registers, const Cycle& cycle) {
  return std::ranges::any_of(cycle.blocks, [&](BlockId block) {
    const std::vector<Instruction>& code = registers.routine.blocks[block].code;
    return !code.empty() && code.front().any(kBarrier) &&
           std::ranges::all_of(cycle.latches,
                               [&](BlockId latch) { return registers.flow.dominates(block, latch); });
  });
}

bool computes_with_floats(const Instruction& instruction) {
  return instruction.any(kPure) && is_floating(instruction) && !instruction.is("setp") &&
         !instruction.is("selp") && !instruction.is("mov") && !instruction.is("cvt");
}

bool does_more_than_add_floats(const Instruction& instruction) {
  constexpr std::array kSumsAndLimits{"add", "sub", "min", "max", "abs", "neg"};
  return computes_with_floats(instruction) &&
         std::ranges::none_of(kSumsAndLimits, [&](const char* opcode) { return instruction.is(opcode); });
}

// Follows a cycle's exits back through registers, and through what it stores in local or shared memory.
class Tracer {
 public:
  Tracer(const Program& program, const Registers& registers)
      : program_(program), registers_(registers), slicer_(registers), pointers_(program, registers) {}

  // Whether an exit depends on any memory that another thread could write.
  bool watches_memory(const Cycle& cycle) {
    const auto may_end_thread = [&](const Instruction& call) { return deep_traits(program_, call) & kExits; };
    if (!find_in(registers_, cycle, may_end_thread).empty()) return true;
    bool watches = false;
    trace(cycle, nullptr, [&](const Instruction& load, bool) {
      watches |= !load.is("ld") || space_of(load) != Space::local || pointers_.stored || pointers_.passed;
      return !watches;
    });
    return watches;
  }

  // Whether an exit depends on a plain load that looks at the same place again and again. A counter that is
  // compared with such a load is no wait, since a compiler loads a bound again after any store. Any change
  // from trip to trip counts as progress, except in two kinds of cycle where only a steady advance does: one
  // in which threads meet, which is the usual way to wait with plain loads, and one that may do nothing at
  // all in a trip.
  Wait find_plain_wait(const Cycle& cycle) {
    const auto is_meeting = [](const Instruction& each) { return each.any(kBarrier) || member_mask(each); };
    std::unordered_set<RegisterId> stored_through;
    for (const Position store : find_in(registers_, cycle, is_store))
      stored_through.insert(address_operand(registers_.at(store)).reg);
    stored_through.erase(kNoRegister);
    const ScalarEvolution evolution(registers_, cycle, [&](const Instruction& load) {
      return load.is("ld") && load.any(kLoads) &&
             (space_of(load) == Space::local || stored_through.contains(address_operand(load).reg));
    });
    const bool is_suspect =
        !find_in(registers_, cycle, is_meeting).empty() ||
        (stored_through.empty() && evolution.may_stand_still(slicer_.slice(&cycle, cycle.exits, {})));
    const auto is_progress = [&](RegisterId reg) {
      return evolution.of(reg) == Evolution::monotonic ||
             (!is_suspect && evolution.of(reg) == Evolution::irregular);
    };
    // Flags may be floats too, and be summed. A solver also multiplies, and keeps its state in registers or
    // memory.
    const bool multiplies = !find_in(registers_, cycle, does_more_than_add_floats).empty();
    const bool stores = !find_in(registers_, cycle, is_store).empty();
    const auto is_solving = [&](const Instruction& instruction) {
      return multiplies && computes_with_floats(instruction) &&
             (stores || evolution.of(instruction.operands[0].reg) != Evolution::invariant);
    };
    const auto cut = [&](const Instruction& instruction) {
      bool progresses = false;
      if (instruction.is("setp") || instruction.is("ld")) {
        for_each_source(instruction, [&](const Operand& source) {
          progresses |= source.reg != kNoRegister && is_progress(source.reg) &&
                        registers_.routine.head.registers[source.reg].type != Type::pred;
        });
      }
      return progresses || is_solving(instruction);
    };

    const bool may_wait_in_cta = !meets_at_barrier(registers_, cycle);
    Wait wait;
    trace(cycle, cut, [&](const Instruction& load, bool is_stored) {
      const Space space = load.is("ld") ? space_of(load).value_or(Space::global) : Space::local;
      if (space == Space::global) wait = {Wait::For::other_cta, load.line};
      if (space == Space::shared && !is_stored && may_wait_in_cta && wait.whom == Wait::For::nothing)
        wait = {Wait::For::own_cta, load.line};
      return wait.whom != Wait::For::other_cta;
    });
    return wait;
  }

 private:
  static bool is_store(const Instruction& instruction) {
    return instruction.is("st") || instruction.is("atom") || instruction.is("red");
  }

  std::optional<Space> space_of(const Instruction& access) const {
    if (access.space()) return access.space();
    const RegisterId base = address_operand(access).reg;
    const Origin origin = base == kNoRegister ? Origin{Origin::Kind::unknown} : pointers_.of(base);
    if (origin.kind == Origin::Kind::unknown) return std::nullopt;
    return origin.variable ? origin.variable->space : Space::global;
  }

  // Calls `visit` with each instruction that loads something on which an exit depends, and with whether the
  // cycle may store that in local or shared memory, until it returns false.
  template <class Visit>
  void trace(const Cycle& cycle, const Slicer::Cut& cut, Visit&& visit) {
    const std::vector<Position> stores = find_in(registers_, cycle, [&](const Instruction& instruction) {
      return is_store(instruction) && space_of(instruction) != Space::global;
    });
    std::vector<bool> is_source(stores.size());
    std::vector<Position> sources;
    std::unordered_set<const Instruction*> seen;
    for (size_t known = ~size_t{0}; std::exchange(known, sources.size()) != sources.size();) {
      for (const Instruction* step : slicer_.slice(&cycle, cycle.exits, sources, cut)) {
        if (!(deep_traits(program_, *step) & kLoads) || !seen.insert(step).second) continue;
        bool is_stored = false;
        for (size_t i = 0; i < stores.size() && step->is("ld"); ++i) {
          if (!may_feed(registers_.at(stores[i]), *step)) continue;
          is_stored = true;
          if (!is_source[i]) sources.push_back(stores[i]);
          is_source[i] = true;
        }
        if (!visit(*step, is_stored)) return;
      }
    }
  }

  bool may_feed(const Instruction& store, const Instruction& load) const {
    const std::optional<Space> space = space_of(load);
    return space && space != Space::global && space_of(store).value_or(*space) == space &&
           extent_of(registers_, load).overlaps(extent_of(registers_, store));
  }

  const Program& program_;
  const Registers& registers_;
  Slicer slicer_;
  Pointers pointers_;
};

Wait worse_of(Wait a, Wait b) { return b.whom > a.whom ? b : a; }

Wait find_wait_in(const Program& program, const Registers& registers, Suspects suspects) {
  const Flow& flow = registers.flow;
  const Routine& routine = registers.routine;
  const Wait presumed{Wait::For::other_cta, routine.head.line};
  if (!(routine.traits & kLoads)) return {};
  if (!flow.reducible) return presumed;
  if ((routine.traits & kRecursive) && (routine.traits & (kSignals | kBarrier | kCollective)))
    return presumed;

  const auto loads = [&](const Instruction& each) { return deep_traits(program, each) & kLoads; };
  Wait worst;
  std::optional<Tracer> tracer;
  for (LoopId loop = 0; loop < flow.loops.size(); ++loop) {
    if (retries_swap(registers, loop)) continue;
    for (const Cycle& cycle : cycles_of(flow, loop)) {
      if (find_in(registers, cycle, loads).empty()) continue;
      if (!tracer) tracer.emplace(program, registers);
      if (!tracer->watches_memory(cycle)) continue;
      Wait wait = suspects == Suspects::all_loops ? presumed : wait_among(program, routine, cycle.blocks);
      if (wait.whom == Wait::For::own_cta && meets_at_barrier(registers, cycle)) wait = {};
      if (wait.whom != Wait::For::other_cta) wait = worse_of(wait, tracer->find_plain_wait(cycle));
      worst = worse_of(worst, wait);
      if (worst.whom == Wait::For::other_cta) return worst;
    }
  }
  return worst;
}

}  // namespace

bool retries_swap(const Registers& registers, LoopId loop) {
  return std::ranges::any_of(registers.flow.loops[loop].exits,
                             [&](BlockId exit) { return leaves_on_swap(registers, loop, exit); });
}

std::vector<LoopId> find_loops_that_watch_memory(const Program& program, const Registers& registers) {
  std::vector<LoopId> loops;
  Tracer tracer(program, registers);
  const auto watches = [&](const Cycle& cycle) { return tracer.watches_memory(cycle); };
  for (LoopId loop = 0; loop < registers.flow.loops.size(); ++loop)
    if (!retries_swap(registers, loop) && std::ranges::any_of(cycles_of(registers.flow, loop), watches))
      loops.push_back(loop);
  return loops;
}

Wait find_wait(const Program& program, const Registers& registers, Suspects suspects) {
  Wait worst = find_wait_in(program, registers, suspects);
  for (const auto& [name, callee] : program.callees) {
    if (!(callee.traits & kHasLoop)) continue;
    const Flow flow(callee);
    worst = worse_of(worst, find_wait_in(program, Registers(callee, flow), suspects));
  }
  return worst;
}

}  // namespace hkc::ptx
