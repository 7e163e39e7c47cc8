#include "ptx-inject/analysis/threads/waits.h"

#include <algorithm>
#include <array>

#include "ptx-inject/analysis/threads/tickets.h"
#include "ptx-inject/analysis/values/evolution.h"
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

Wait worse_of(Wait a, Wait b) { return b.whom > a.whom ? b : a; }

Wait wait_signalled_by(const Program& program, const Instruction& instruction) {
  const Traits traits = deep_traits(program, instruction);
  if (traits & kSignals) return {Wait::For::other_cta, instruction.line};
  return traits & kSignalsInCta ? Wait{Wait::For::own_cta, instruction.line} : Wait{};
}

// Whether all that `instruction` can signal is in its own result. One that acquires is a fence too.
bool signals_only_itself(const Instruction& instruction) {
  return (instruction.is("ld") || is_atomic(instruction)) && !instruction.has("acquire") &&
         !instruction.has("acq_rel");
}

// Threads that meet on each trip cannot be spinning on each other.
bool meets_at_barrier(const Registers& registers, const Cycle& cycle) {
  return std::ranges::any_of(cycle.blocks, [&](BlockId block) {
    const std::vector<Instruction>& code = registers.routine.blocks[block].code;
    return !code.empty() && code.front().any(kBarrier) && is_on_each_trip(registers.flow, cycle, block);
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

// Whether each trip comes to `exit`, and may leave there by a comparison that passes `test`, other than to
// trap.
template <class Test>
bool leaves_by(const Registers& registers, const Cycle& cycle, BlockId exit, Test&& test) {
  const Block& block = registers.routine.blocks[exit];
  const Instruction* compare = block.condition ? registers.only_write(block.condition.reg) : nullptr;
  if (!compare || !compare->is("setp") || !test(*compare) || !is_on_each_trip(registers.flow, cycle, exit))
    return false;
  const Block& outside = registers.routine.blocks[cycle.contains(block.taken) ? block.next : block.taken];
  return std::ranges::none_of(outside.code, [](const Instruction& each) { return each.is("trap"); });
}

// Follows a cycle's exits back through registers, and through what it stores in local or shared memory.
class Tracer {
 public:
  Tracer(const Program& program, const Registers& registers)
      : program_(program), registers_(registers), slicer_(registers), accesses_(program, registers) {}

  Tickets tickets_of(const Cycle& cycle) const { return find_tickets(registers_, accesses_, cycle); }

  // Whether an exit depends on any memory that another thread could write, apart from `tickets`.
  bool watches_memory(const Cycle& cycle, const Tickets& tickets) {
    const auto may_end_thread = [&](const Instruction& call) { return deep_traits(program_, call) & kExits; };
    if (!find_in(registers_, cycle, may_end_thread).empty()) return true;
    const Pointers& pointers = accesses_.pointers();
    bool watches = false;
    trace(cycle, Through::own_memory, nullptr, [&](const Instruction& load, bool) {
      if (tickets.draws.contains(&load) ||
          (tickets.relays.contains(&load) && meets_at_barrier(registers_, cycle)))
        return true;
      watches =
          !load.is("ld") || accesses_.space_of(load) != Space::local || pointers.stored || pointers.passed;
      return !watches;
    });
    return watches;
  }

  bool depends_on_local_memory(const Cycle& cycle) {
    bool depends = false;
    trace(cycle, Through::own_memory, nullptr, [&](const Instruction& load, bool) {
      depends = load.is("ld") && accesses_.space_of(load).value_or(Space::local) == Space::local;
      return !depends;
    });
    return depends;
  }

  // The farthest-reaching signal of a cycle that watches memory. An atomic or a volatile load is one only if
  // an exit depends on it; any other is a tally, or a report of progress.
  Wait find_signal(const Cycle& cycle, const Tickets& tickets) {
    Wait fence;
    Wait any;
    for (const BlockId block : cycle.blocks) {
      for (const Instruction& instruction : registers_.routine.blocks[block].code) {
        const Wait signalled = wait_signalled_by(program_, instruction);
        any = worse_of(any, signalled);
        if (!signals_only_itself(instruction)) fence = worse_of(fence, signalled);
      }
    }
    Wait wait = fence;
    if (wait.whom == any.whom) return wait;
    trace(cycle, Through::any_memory, nullptr, [&](const Instruction& access, bool) {
      if (!tickets.draws.contains(&access)) wait = worse_of(wait, wait_signalled_by(program_, access));
      return wait.whom != any.whom;
    });
    // What a load finds may also reach an exit by way of a tally.
    trace(cycle, Through::tallies_too, nullptr, [&](const Instruction& access, bool) {
      if (access.is("ld")) wait = worse_of(wait, wait_signalled_by(program_, access));
      return wait.whom != any.whom;
    });
    return wait;
  }

  // Whether an exit depends on a plain load that looks at the same place again and again. A counter that is
  // compared with such a load is no wait, since a compiler loads a bound again after any store. Any change
  // from trip to trip counts as progress, except in two kinds of cycle where only a steady advance does: one
  // in which threads meet, which is the usual way to wait with plain loads, and one that may do nothing at
  // all in a trip.
  Wait find_plain_wait(const Cycle& cycle, const Tickets& tickets) {
    const auto is_meeting = [](const Instruction& each) { return each.any(kBarrier) || member_mask(each); };
    // A tally shows no progress: a loop that spins may count its tries, or add zero to the flag.
    const bool tallies = !find_in(registers_, cycle, is_atomic).empty();
    const std::vector<Position> stores = find_in(
        registers_, cycle, [](const Instruction& each) { return is_store(each) && !each.any(kSignals); });
    std::unordered_set<RegisterId> stored_through;
    for (const Position store : stores) stored_through.insert(address_operand(registers_.at(store)).reg);
    stored_through.erase(kNoRegister);
    const ScalarEvolution evolution(registers_, cycle, [&](const Instruction& load) {
      if (tickets.draws.contains(&load) || tickets.relays.contains(&load)) return true;
      return load.is("ld") && load.any(kLoads) &&
             (accesses_.space_of(load) == Space::local || stored_through.contains(address_operand(load).reg));
    });
    const bool is_suspect = !find_in(registers_, cycle, is_meeting).empty() ||
                            ((stored_through.empty() || tallies) &&
                             evolution.may_stand_still(slicer_.slice(&cycle, cycle.exits, {})));
    const auto is_progress = [&](RegisterId reg) {
      return evolution.of(reg) == Evolution::monotonic ||
             (!is_suspect && evolution.of(reg) == Evolution::irregular);
    };
    // Flags may be floats too, and be summed. A solver also multiplies, and keeps its state in registers or
    // memory.
    const bool multiplies = !find_in(registers_, cycle, does_more_than_add_floats).empty();
    const auto is_solving = [&](const Instruction& instruction) {
      return multiplies && computes_with_floats(instruction) &&
             (!stores.empty() || evolution.of(instruction.operands[0].reg) != Evolution::invariant);
    };
    const auto cut = [&](const Instruction& instruction) {
      bool progresses = false;
      if (instruction.is("setp") || instruction.is("ld")) {
        for_each_source(instruction, [&](const Operand& source) {
          progresses |= source.reg != kNoRegister && is_progress(source.reg) &&
                        registers_.routine.head.registers[source.reg].type != Type::pred;
        });
      }
      return progresses || is_solving(instruction) || tickets.tests.contains(&instruction);
    };
    // A simulation that ends by its own progress only looks whether it may end sooner, as when a list is
    // full.
    const auto ends_by_itself = [&](BlockId exit) { return leaves_by(registers_, cycle, exit, cut); };
    if (!is_suspect && multiplies && std::ranges::any_of(cycle.exits, ends_by_itself)) return {};

    const auto copies = [](const Instruction& each) { return each.any(kAsyncCopy); };
    const bool copies_from_global = !find_in(registers_, cycle, copies).empty();
    Wait wait;
    trace(cycle, Through::own_memory, cut, [&](const Instruction& load, bool is_stored) {
      const Space space = load.is("ld") ? accesses_.space_of(load).value_or(Space::global) : Space::local;
      if (space == Space::global || (space == Space::shared && copies_from_global))
        wait = {Wait::For::other_cta, load.line};
      if (space == Space::shared && !is_stored && wait.whom == Wait::For::nothing)
        wait = {Wait::For::own_cta, load.line};
      return wait.whom != Wait::For::other_cta;
    });
    return wait;
  }

 private:
  enum class Through { own_memory, any_memory, tallies_too };  // The first is local and shared memory.

  // Calls `visit` with each load or atomic on which an exit depends, and with whether the cycle may store
  // what it loads, until it returns false.
  template <class Visit>
  void trace(const Cycle& cycle, Through through, const Slicer::Cut& cut, Visit&& visit) {
    const std::vector<Position> stores = find_in(registers_, cycle, [&](const Instruction& each) {
      return is_store(each) &&
             (accesses_.space_of(each) != Space::global || through == Through::tallies_too ||
              (through == Through::any_memory && each.is("st")));
    });
    const auto may_feed = [&](const Instruction& store, const Instruction& load) {
      if (accesses_.space_of(store) != Space::global) return accesses_.may_feed(store, load);
      return accesses_.space_of(load).value_or(Space::global) == Space::global &&
             accesses_.may_meet(store, load);
    };
    std::vector<bool> is_source(stores.size());
    std::vector<Position> sources;
    std::unordered_set<const Instruction*> seen;
    for (size_t known = ~size_t{0}; std::exchange(known, sources.size()) != sources.size();) {
      for (const Instruction* step : slicer_.slice(&cycle, cycle.exits, sources, cut)) {
        if (!((deep_traits(program_, *step) & kLoads) || is_atomic(*step)) || !seen.insert(step).second)
          continue;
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

  const Program& program_;
  const Registers& registers_;
  Slicer slicer_;
  Accesses accesses_;
};

// The first instruction in a loop that may learn what another CTA has just stored.
const Instruction* find_listener(const Program& program, const Registers& registers) {
  const auto is_read = [&](const Instruction& instruction) {
    bool is_read = false;
    for_each_result(instruction, [&](RegisterId reg) { is_read |= !registers.reads(reg).empty(); });
    return is_read;
  };
  for (const BlockId block : registers.flow.order) {
    if (registers.flow.loop_of[block] == kNoLoop) continue;
    for (const Instruction& each : registers.routine.blocks[block].code) {
      const bool signals = (deep_traits(program, each) & kSignals) && (!is_store(each) || is_read(each));
      if (signals || each.any(kAsyncCopy)) return &each;
    }
  }
  return nullptr;
}

struct Findings {
  Wait worst;
  // A loop waits for threads of its CTA that are elsewhere. They may be passing on what another CTA stores.
  bool relies_on_own_threads = false;
  std::optional<uint32_t> listeners_line;
};

void find_wait_in(const Program& program, const Registers& registers, Suspects suspects, Findings& found) {
  const Flow& flow = registers.flow;
  const Routine& routine = registers.routine;
  const Wait presumed{Wait::For::other_cta, routine.head.line};
  if (!(routine.traits & kLoads) || found.worst.whom == Wait::For::other_cta) return;
  if (!flow.reducible ||
      ((routine.traits & kRecursive) && (routine.traits & (kSignals | kBarrier | kCollective)))) {
    found.worst = presumed;
    return;
  }
  if (const Instruction* listener = find_listener(program, registers)) found.listeners_line = listener->line;

  const auto loads = [&](const Instruction& each) { return deep_traits(program, each) & kLoads; };
  std::optional<Tracer> tracer;
  for (LoopId loop = 0; loop < flow.loops.size(); ++loop) {
    if (retries_swap(registers, loop)) continue;
    for (const Cycle& cycle : cycles_of(flow, loop)) {
      if (find_in(registers, cycle, loads).empty()) continue;
      if (!tracer) tracer.emplace(program, registers);
      const Tickets tickets = tracer->tickets_of(cycle);
      if (!tracer->watches_memory(cycle, tickets)) continue;
      const bool is_presumed =
          suspects == Suspects::all_loops ||
          (suspects == Suspects::loops_on_local_memory && tracer->depends_on_local_memory(cycle));
      const bool meets = meets_at_barrier(registers, cycle);
      Wait wait = is_presumed ? presumed : tracer->find_signal(cycle, tickets);
      if (wait.whom == Wait::For::own_cta && meets) wait = {};
      if (wait.whom != Wait::For::other_cta) wait = worse_of(wait, tracer->find_plain_wait(cycle, tickets));
      found.relies_on_own_threads |= wait.whom == Wait::For::own_cta;
      if (wait.whom == Wait::For::own_cta && meets) continue;
      found.worst = worse_of(found.worst, wait);
      if (wait.whom == Wait::For::other_cta) return;
    }
  }
}

}  // namespace

bool retries_swap(const Registers& registers, LoopId loop) {
  return std::ranges::any_of(registers.flow.loops[loop].exits,
                             [&](BlockId exit) { return leaves_on_swap(registers, loop, exit); });
}

std::vector<LoopId> find_loops_that_watch_memory(const Program& program, const Registers& registers) {
  std::vector<LoopId> loops;
  Tracer tracer(program, registers);
  const auto watches = [&](const Cycle& cycle) {
    return tracer.watches_memory(cycle, tracer.tickets_of(cycle));
  };
  for (LoopId loop = 0; loop < registers.flow.loops.size(); ++loop)
    if (!retries_swap(registers, loop) && std::ranges::any_of(cycles_of(registers.flow, loop), watches))
      loops.push_back(loop);
  return loops;
}

Wait find_wait(const Program& program, const Registers& registers, Suspects suspects) {
  Findings found;
  find_wait_in(program, registers, suspects, found);
  for (const auto& [name, callee] : program.callees) {
    if (!(callee.traits & kHasLoop)) continue;
    const Flow flow(callee);
    find_wait_in(program, Registers(callee, flow), suspects, found);
  }
  const bool may_be_relayed = found.relies_on_own_threads && found.listeners_line;
  return may_be_relayed ? worse_of(found.worst, {Wait::For::other_cta, *found.listeners_line}) : found.worst;
}

}  // namespace hkc::ptx
