#include "ptx-inject/analysis/values/counters.h"

#include <algorithm>
#include <ranges>

namespace hkc::ptx {
namespace {

constexpr int64_t kLargest = int64_t{1} << 30;  // Beyond this, a literal or a bound is of no use.
constexpr int kDeepest = 6;

int64_t sign_extended(int64_t literal, uint32_t bytes) {
  if (bytes == 2) return static_cast<int16_t>(literal);
  return bytes == 4 ? static_cast<int32_t>(literal) : literal;
}

class CounterFinder {
 public:
  CounterFinder(const Registers& registers, const Invariants& invariants, LoopId loop)
      : registers_(registers), invariants_(invariants), loop_(loop) {}

  std::optional<Counter> at_exit(BlockId exit, Guard stays) {
    if (!registers_.flow.once_a_trip(loop_, exit)) return std::nullopt;
    const std::optional<Position> compare = write_of_each_trip(stays.reg);
    if (!compare || !registers_.flow.dominates(compare->block, exit)) return std::nullopt;
    const Instruction& setp = registers_.at(*compare);
    if (!setp.is("setp") || setp.operands.size() != 3 || !is_register(setp.operands[0]) || is_floating(setp))
      return std::nullopt;

    bytes_ = size_of(setp.type().value_or(Type::b8));
    Counter counter{.exit = exit,
                    .compare = *compare,
                    .is_signed = is_signed(setp.type().value_or(Type::b8)),
                    .bytes = bytes_};
    counter.bound_operand = is_fixed(setp.operands[2]) ? 2 : 1;
    counter.bound = setp.operands[counter.bound_operand];
    const bool found = is_fixed(counter.bound) &&
                       add(counter.tested, setp.operands[3 - counter.bound_operand], *compare, 1, 0) &&
                       find_step(counter) && find_test(setp, !stays.negated, counter);
    return found ? std::optional(counter) : std::nullopt;
  }

 private:
  std::optional<Position> write_of_each_trip(RegisterId reg) const {
    const std::optional<Position> write = registers_.only_write_in(loop_, reg);
    return write && registers_.flow.once_a_trip(loop_, write->block) ? write : std::nullopt;
  }

  bool is_fixed(const Operand& operand) const {
    if (!is_register(operand)) return operand.kind == Operand::Kind::integer;
    return invariants_.contains(operand.reg) || !registers_.written_in(loop_, operand.reg);
  }

  // Adds `sign` times the value that `operand` has at `reader`.
  bool add(Affine& sum, const Operand& operand, Position reader, int sign, int depth) const {
    if (const std::optional<int64_t> literal = registers_.constant(operand)) {
      const int64_t value = sign_extended(*literal, bytes_);
      if (value < -kLargest || value > kLargest) return false;
      sum.literal += sign * value;
      return true;
    }
    if (!is_register(operand) || sign < 0 ||
        size_of(registers_.routine.head.registers[operand.reg].type) != bytes_)
      return false;
    if (is_fixed(operand)) return std::exchange(sum.addend, operand.reg) == kNoRegister;
    const std::optional<Position> write = write_of_each_trip(operand.reg);
    if (!write) return false;
    if (!registers_.precedes(*write, reader)) return std::exchange(sum.base, operand.reg) == kNoRegister;
    return add_result(sum, *write, depth + 1);
  }

  bool add_result(Affine& sum, Position write, int depth) const {
    const Instruction& writer = registers_.at(write);
    const std::vector<Operand>& operands = writer.operands;
    if (depth > kDeepest || writer.modifiers.size() != 1 || is_floating(writer)) return false;
    if (is_copy(writer)) return add(sum, operands[1], write, 1, depth);
    return (writer.is("add") || writer.is("sub")) && operands.size() == 3 &&
           add(sum, operands[1], write, 1, depth) &&
           add(sum, operands[2], write, writer.is("add") ? 1 : -1, depth);
  }

  bool find_step(Counter& counter) const {
    const RegisterId base = counter.tested.base;
    Affine& step = counter.step;
    return base != kNoRegister && add_result(step, *write_of_each_trip(base), 0) &&
           std::exchange(step.base, kNoRegister) == base &&
           (step.literal == 0) != (step.addend == kNoRegister);
  }

  static bool find_test(const Instruction& setp, bool stays_if_true, Counter& counter) {
    if (setp.has("eq") || setp.has("ne")) return setp.has("ne") == stays_if_true && counter.step.literal != 0;
    const bool is_less = setp.has("lt") || setp.has("le") || setp.has("lo") || setp.has("ls");
    const bool below = (is_less == stays_if_true) == (counter.bound_operand == 2);
    counter.test = below ? Counter::Test::below : Counter::Test::above;
    return below != counter.counts_down();
  }

  const Registers& registers_;
  const Invariants& invariants_;
  LoopId loop_;
  uint32_t bytes_ = 0;
};

// The values that a register may hold. kLargest, at either end, stands for no limit.
struct Range {
  int64_t low = -kLargest;
  int64_t high = kLargest;

  static Range clamped(int64_t low, int64_t high) {
    return {std::clamp(low, -kLargest, kLargest), std::clamp(high, -kLargest, kLargest)};
  }
  Range operator-() const { return {-high, -low}; }
  Range operator+(Range other) const {
    return clamped(std::min(low, other.low) == -kLargest ? -kLargest : low + other.low,
                   std::max(high, other.high) == kLargest ? kLargest : high + other.high);
  }
  Range operator|(Range other) const { return {std::min(low, other.low), std::max(high, other.high)}; }
};

class RangeFinder {
 public:
  explicit RangeFinder(const Registers& registers) : registers_(registers) {}

  // Leaves out what `loop` writes.
  Range of(RegisterId reg, LoopId loop = kNoLoop, int depth = 0) const {
    constexpr size_t kMostWrites = 4;
    if (reg == kNoRegister) return {0, 0};
    if (depth > kDeepest || registers_.writes(reg).size() > kMostWrites) return {};
    std::optional<Range> all;
    for (const Position write : registers_.writes(reg)) {
      if (loop != kNoLoop && registers_.flow.contains(loop, write.block)) continue;
      const Range range = result_of(registers_.at(write), depth + 1);
      all = all.value_or(range) | range;
      if (all->low == -kLargest && all->high == kLargest) break;
    }
    return all.value_or(Range{});
  }

  Range of(const Operand& operand, uint32_t bytes, int depth = 0) const {
    if (is_register(operand)) return of(operand.reg, kNoLoop, depth);
    if (operand.kind == Operand::Kind::integer)
      return Range::clamped(sign_extended(operand.value, bytes), sign_extended(operand.value, bytes));
    if (operand.name == "%laneid") return {0, 31};
    if (operand.name.starts_with("%tid.")) return {0, 1023};
    return operand.name.starts_with("%ntid.") ? Range{1, 1024} : Range{};
  }

 private:
  Range result_of(const Instruction& writer, int depth) const {
    if (!writer.any(kPure) || writer.operands.size() < 2 || !is_register(writer.operands[0]) ||
        is_floating(writer))
      return {};
    const auto source = [&](size_t i) {
      return i < writer.operands.size()
                 ? of(writer.operands[i], size_of(writer.type().value_or(Type::b64)), depth)
                 : Range{};
    };
    if (writer.is("mov") || writer.is("cvt")) return source(1);
    if (writer.is("neg")) return -source(1);
    if (writer.is("add")) return source(1) + source(2);
    if (writer.is("sub")) return source(1) + -source(2);
    if (writer.is("selp")) return source(1) | source(2);
    if (writer.is("and") || writer.is("rem")) {
      const Range mask = source(2);
      return mask.low >= 0 ? Range{0, mask.high} : Range{};
    }
    if (writer.is("min") || writer.is("max")) {
      const Range a = source(1);
      const Range b = source(2);
      return writer.is("min") ? Range{std::min(a.low, b.low), std::min(a.high, b.high)}
                              : Range{std::max(a.low, b.low), std::max(a.high, b.high)};
    }
    const bool scales = writer.is("shl") || writer.is("shr") || (writer.is("mul") && !writer.has("hi"));
    if (!scales) return {};
    const Range a = source(1);
    const Range b = source(2);
    if (a.low < 0 || b.low < 0 || a.high == kLargest || b.high == kLargest) return {};
    if (writer.is("mul")) return Range::clamped(a.low * b.low, a.high * b.high);
    if (b.high > 31) return {};
    return writer.is("shl") ? Range::clamped(a.low << b.low, a.high << b.high)
                            : Range{a.low >> b.high, a.high >> b.low};
  }

  const Registers& registers_;
};

// By how much `operand` grows for each 1 that `counter` does, if all else that it is made of stays the same
// in `loop`.
std::optional<int64_t> slope_of(const Registers& registers, LoopId loop, const Operand& operand,
                                RegisterId counter, int depth) {
  if (operand.reg == counter) return 1;
  if (operand.reg == kNoRegister || !registers.written_in(loop, operand.reg)) return 0;
  const std::optional<Position> write = registers.only_write_in(loop, operand.reg);
  if (!write || depth > kDeepest) return std::nullopt;
  const Instruction& writer = registers.at(*write);
  const std::vector<Operand>& operands = writer.operands;
  if (operands.size() < 2 || !is_register(operands[0]) || is_floating(writer)) return std::nullopt;
  const std::optional<int64_t> first = slope_of(registers, loop, operands[1], counter, depth + 1);
  if (writer.is("mov") && operands[1].elements.empty()) return first;
  if (!first || operands.size() != 3) return std::nullopt;
  if (writer.is("add")) {
    const std::optional<int64_t> second = slope_of(registers, loop, operands[2], counter, depth + 1);
    return second ? std::optional(*first + *second) : std::nullopt;
  }
  constexpr int64_t kWidestShift = 8;
  const int64_t shift = writer.is("shl") ? registers.constant(operands[2]).value_or(-1) : -1;
  return shift >= 0 && shift <= kWidestShift ? std::optional(*first << shift) : std::nullopt;
}

// What holds if a thread stays in `loop` at `exit`; nothing if that is an indexed branch.
Guard guard_to_stay(const Registers& registers, LoopId loop, BlockId exit) {
  const Block& block = registers.routine.blocks[exit];
  if (!block.condition) return {};
  return {block.condition.reg, registers.flow.contains(loop, block.taken) == block.condition.negated};
}

// Adds the tests that must all pass for `stays` to hold at `reader`.
void split_conjunction(const Registers& registers, LoopId loop, Guard stays, Position reader, int depth,
                       std::vector<std::pair<Guard, Position>>& parts) {
  const std::optional<Position> write = registers.only_write_in(loop, stays.reg);
  if (write && depth < kDeepest && registers.precedes(*write, reader)) {
    const Instruction& logic = registers.at(*write);
    const bool splits = logic.is("not") || logic.is(stays.negated ? "or" : "and");
    if (splits && std::ranges::all_of(logic.operands, is_register)) {
      for (const Operand& part : logic.operands | std::views::drop(1))
        split_conjunction(registers, loop, {part.reg, stays.negated != logic.is("not")}, *write, depth + 1,
                          parts);
      return;
    }
  }
  parts.emplace_back(stays, reader);
}

}  // namespace

std::optional<Counter> find_counter(const Registers& registers, const Invariants& invariants, LoopId loop) {
  CounterFinder finder(registers, invariants, loop);
  for (const BlockId exit : registers.flow.loops[loop].exits | std::views::reverse)
    if (const Guard stays = guard_to_stay(registers, loop, exit))
      if (std::optional<Counter> counter = finder.at_exit(exit, stays)) return counter;
  return std::nullopt;
}

std::vector<ExitTest> find_exit_tests(const Registers& registers, const Invariants& invariants, LoopId loop) {
  CounterFinder finder(registers, invariants, loop);
  std::vector<ExitTest> tests;
  for (const BlockId exit : registers.flow.loops[loop].exits) {
    const Block& block = registers.routine.blocks[exit];
    const Position branch{exit, static_cast<uint32_t>(block.code.size())};
    const Guard stays = guard_to_stay(registers, loop, exit);
    if (!stays) {
      tests.push_back({block.selector(), branch});
      continue;
    }
    std::vector<std::pair<Guard, Position>> parts;
    split_conjunction(registers, loop, stays, branch, 0, parts);
    for (const auto& [part, reader] : parts) tests.push_back({part.reg, reader, finder.at_exit(exit, part)});
  }
  return tests;
}

std::optional<uint64_t> trips_through_shared_memory(const Registers& registers, LoopId loop,
                                                    const Counter& counter) {
  constexpr int64_t kLargestSharedMemory = 228 << 10;
  constexpr int64_t kSmallCta = 64;
  const Instruction* step =
      counter.step.addend == kNoRegister ? nullptr : registers.only_write(counter.step.addend);
  if (!step || !step->is("mov") || step->operands.back().name != "%ntid.x") return std::nullopt;
  for (const BlockId block : registers.flow.loops[loop].blocks) {
    if (!registers.flow.once_a_trip(loop, block)) continue;
    for (const Instruction& access : registers.routine.blocks[block].code) {
      if ((!access.is("ld") && !access.is("st")) || access.space() != Space::shared || access.guard) continue;
      const Operand& address = access.operands[access.is("ld") ? 1 : 0];
      if (const int64_t slope = slope_of(registers, loop, address, counter.tested.base, 0).value_or(0);
          slope > 0)
        return kLargestSharedMemory / (slope * kSmallCta) + 1;
    }
  }
  return std::nullopt;
}

std::optional<uint64_t> most_trips(const Registers& registers, LoopId loop, const Counter& counter) {
  const RangeFinder ranges(registers);
  const auto range_of = [&](const Affine& sum) {
    return ranges.of(sum.base, loop) + ranges.of(sum.addend) + Range::clamped(sum.literal, sum.literal);
  };
  Range distance = ranges.of(counter.bound, counter.bytes) + -range_of(counter.tested);
  Range step = range_of(counter.step);
  if (counter.counts_down()) {
    distance = -distance;
    step = -step;
  }
  // A bound that seems to lie behind is a large unsigned one, or is reached by wrapping round.
  const bool wraps = distance.high < 0 && (!counter.is_signed || counter.test == Counter::Test::differs);
  if (distance.high == kLargest || wraps) return std::nullopt;
  return std::max<int64_t>(distance.high, 0) / std::max<int64_t>(step.low, 1) + 2;
}

}  // namespace hkc::ptx
