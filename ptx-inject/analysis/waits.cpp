#include "ptx-inject/analysis/waits.h"

#include <algorithm>
#include <limits>

#include "ptx-inject/analysis/pointers.h"
#include "ptx-inject/analysis/slice.h"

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

// Follows a loop's exit back through registers and the thread's own local memory.
class Tracer {
 public:
  Tracer(const Program& program, const Registers& registers)
      : program_(program), registers_(registers), slicer_(registers), pointers_(program, registers) {}

  bool exit_depends_on_others(LoopId loop) {
    std::vector<Position> stores = local_stores(loop);
    std::vector<Position> sources;
    for (size_t known = ~size_t{0}; std::exchange(known, sources.size()) != sources.size();) {
      for (const Instruction* step : slicer_.slice(loop, registers_.flow.loops[loop].exits, sources)) {
        if (!(deep_traits(program_, *step) & kLoads)) continue;
        if (!step->is("ld") || !is_local(*step) || pointers_.stored || pointers_.passed) return true;
        const Extent loaded = extent_of(registers_, *step);
        std::erase_if(stores, [&](Position store) {
          const bool feeds = loaded.overlaps(extent_of(registers_, registers_.at(store)));
          if (feeds) sources.push_back(store);
          return feeds;
        });
      }
    }
    return false;
  }

 private:
  std::optional<Space> space_of(const Instruction& access) const {
    if (access.space()) return access.space();
    const RegisterId base = address_operand(access).reg;
    const Origin origin = base == kNoRegister ? Origin{Origin::Kind::unknown} : pointers_.of(base);
    if (origin.kind == Origin::Kind::unknown) return std::nullopt;
    return origin.variable ? origin.variable->space : Space::global;
  }

  bool is_local(const Instruction& access) const { return space_of(access) == Space::local; }

  std::vector<Position> local_stores(LoopId loop) const {
    std::vector<Position> stores;
    for (const BlockId block : registers_.flow.loops[loop].blocks) {
      for (Position at{block, 0}; !registers_.is_branch(at); ++at.index) {
        const Instruction& store = registers_.at(at);
        if (store.is("st") && store.operands.size() >= 2 &&
            space_of(store).value_or(Space::local) == Space::local)
          stores.push_back(at);
      }
    }
    return stores;
  }

  const Program& program_;
  const Registers& registers_;
  Slicer slicer_;
  Pointers pointers_;
};

// Threads that meet on each trip cannot be spinning on each other.
bool meets_at_barrier(const Registers& registers, LoopId loop) {
  return std::ranges::any_of(registers.flow.loops[loop].blocks, [&](BlockId block) {
    const std::vector<Instruction>& code = registers.routine.blocks[block].code;
    return !code.empty() && code.front().any(kBarrier) && registers.flow.once_a_trip(loop, block);
  });
}

Wait find_wait_in(const Program& program, const Registers& registers, Suspects suspects) {
  const Flow& flow = registers.flow;
  const Routine& routine = registers.routine;
  const Wait presumed{Wait::For::other_cta, routine.head.line};
  const auto suspicion = [&](const std::vector<BlockId>& blocks) {
    return suspects == Suspects::all_loops ? presumed : wait_among(program, routine, blocks);
  };
  if (!(routine.traits & kLoads)) return {};
  if (!flow.reducible) return suspicion(flow.order);
  if ((routine.traits & kRecursive) && (routine.traits & kSignals)) return presumed;

  Wait worst;
  std::optional<Tracer> tracer;
  for (LoopId loop = 0; loop < flow.loops.size(); ++loop) {
    const Wait wait = suspicion(flow.loops[loop].blocks);
    if (wait.whom <= worst.whom || retries_swap(registers, loop)) continue;
    if (wait.whom == Wait::For::own_cta && meets_at_barrier(registers, loop)) continue;
    if (!tracer) tracer.emplace(program, registers);
    if (tracer->exit_depends_on_others(loop)) worst = wait;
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
  for (LoopId loop = 0; loop < registers.flow.loops.size(); ++loop)
    if (!retries_swap(registers, loop) && tracer.exit_depends_on_others(loop)) loops.push_back(loop);
  return loops;
}

Wait find_wait(const Program& program, const Registers& registers, Suspects suspects) {
  Wait worst = find_wait_in(program, registers, suspects);
  for (const auto& [name, callee] : program.callees) {
    if (!(callee.traits & kHasLoop)) continue;
    const Flow flow(callee);
    const Wait wait = find_wait_in(program, Registers(callee, flow), suspects);
    if (wait.whom > worst.whom) worst = wait;
  }
  return worst;
}

}  // namespace hkc::ptx
