#include "ptx-inject/analysis/values/evolution.h"

#include <algorithm>
#include <unordered_set>

namespace hkc::ptx {
namespace {

constexpr int kLongestStep = 8;  // In instructions.

bool is_any_of(const Instruction& instruction, std::initializer_list<std::string_view> opcodes) {
  return std::ranges::any_of(opcodes, [&](std::string_view opcode) { return instruction.is(opcode); });
}

bool only_copies(const Instruction& instruction) { return is_any_of(instruction, {"mov", "cvt", "cvta"}); }

// Whether its result advances if a source does.
bool keeps_advancing(const Instruction& instruction) {
  return !instruction.guard && !instruction.has("hi") &&
         (only_copies(instruction) ||
          is_any_of(instruction, {"add", "sub", "mul", "mad", "shl", "neg", "not", "ld"}));
}

template <class Visit>
void for_each_in(const Registers& registers, const Cycle& cycle, Visit&& visit) {
  for (const BlockId block : cycle.blocks)
    for (const Instruction& instruction : registers.routine.blocks[block].code) visit(instruction);
}

}  // namespace

ScalarEvolution::ScalarEvolution(const Registers& registers, const Cycle& cycle,
                                 const std::function<bool(const Instruction&)>& is_rewritten)
    : registers_(registers), cycle_(cycle) {
  for_each_in(registers, cycle, [&](const Instruction& instruction) {
    const Evolution own = is_rewritten(instruction) ? Evolution::irregular : Evolution::invariant;
    for_each_result(instruction, [&](RegisterId reg) {
      const auto [entry, is_new] = derived_.try_emplace(reg, own);
      entry->second = std::max(entry->second, own);
      if (is_new && is_carried(reg) && feeds_itself(reg))
        carried_[reg] = advances(reg) ? Evolution::monotonic : Evolution::irregular;
    });
  });
  for (bool changed = true; std::exchange(changed, false);) {
    for_each_in(registers, cycle, [&](const Instruction& instruction) {
      const Evolution evolution = result_of(instruction);
      for_each_result(instruction, [&](RegisterId reg) {
        Evolution& known = derived_.at(reg);
        changed |= known < evolution;
        known = std::max(known, evolution);
      });
    });
  }
}

Evolution ScalarEvolution::of(RegisterId reg) const {
  if (const auto found = carried_.find(reg); found != carried_.end()) return found->second;
  const auto found = derived_.find(reg);
  return found == derived_.end() ? Evolution::invariant : found->second;
}

std::vector<Position> ScalarEvolution::writes_of(RegisterId reg) const {
  std::vector<Position> writes;
  std::ranges::copy_if(registers_.writes(reg), std::back_inserter(writes),
                       [&](Position write) { return cycle_.contains(write.block); });
  return writes;
}

// Whether a trip may read what the one before it wrote.
bool ScalarEvolution::is_carried(RegisterId reg) const {
  const std::vector<Position> writes = writes_of(reg);
  return writes.size() != registers_.writes(reg).size() &&
         std::ranges::any_of(registers_.reads(reg), [&](Position read) {
           return cycle_.contains(read.block) && std::ranges::none_of(writes, [&](Position write) {
                    return !registers_.at(write).guard && registers_.precedes(write, read);
                  });
         });
}

bool ScalarEvolution::feeds_itself(RegisterId reg) const {
  std::unordered_set<RegisterId> sources;
  for (std::vector<RegisterId> work{reg}; !work.empty() && !sources.contains(reg);) {
    const std::vector<Position> writes = writes_of(work.back());
    work.pop_back();
    for (const Position write : writes) {
      for_each_input(registers_.at(write), [&](RegisterId source) {
        if (sources.insert(source).second) work.push_back(source);
      });
    }
  }
  return sources.contains(reg);
}

// The same on each trip, whatever other threads do.
bool ScalarEvolution::is_steady(RegisterId reg, int depth) const {
  if (writes_of(reg).empty()) return true;
  const Instruction* write = registers_.only_write(reg);
  bool steady =
      write && depth < kLongestStep && (write->any(kPure) || write->is("ld")) && !write->any(kLoads);
  if (steady)
    for_each_input(*write, [&](RegisterId source) { steady = steady && is_steady(source, depth + 1); });
  return steady;
}

// Whether all that the cycle writes to `reg` is a step on from `start`.
bool ScalarEvolution::steps_from(RegisterId start, RegisterId reg, bool has_stepped, int depth) const {
  if (depth > 0 && reg == start) return has_stepped;
  return depth < kLongestStep &&
         std::ranges::all_of(
             writes_of(reg),
             [&](Position at) {
               const Instruction& write = registers_.at(at);
               std::vector<RegisterId> changing;
               for_each_input(write, [&](RegisterId source) {
                 if (!is_steady(source, depth)) changing.push_back(source);
               });
               if (changing.size() != 1) return false;
               const Instruction* source = registers_.only_write(changing[0]);
               const bool unpacks_link =
                   is_any_of(write, {"and", "shr"}) && !write.guard && source && source->is("ld");
               return (keeps_advancing(write) || unpacks_link) &&
                      steps_from(start, changing[0], has_stepped || !only_copies(write), depth + 1);
             });
}

// What the cycle may make of `start` in `operand`, as far as copies, choices and sums show.
ScalarEvolution::Sums ScalarEvolution::sums_of(const Operand& operand, RegisterId start, int depth) const {
  constexpr size_t kMostSums = 16;
  if (const std::optional<int64_t> literal = registers_.constant(operand))
    return {{0, static_cast<int32_t>(*literal)}};
  if (!is_register(operand) || depth == kLongestStep) return {};
  if (depth > 0 && operand.reg == start) return {{1, 0}};
  Sums sums;
  for (const Position at : writes_of(operand.reg)) {
    const Instruction& write = registers_.at(at);
    const auto source = [&](size_t i) {
      return i < write.operands.size() ? sums_of(write.operands[i], start, depth + 1) : Sums();
    };
    if (only_copies(write) || write.is("selp")) sums.merge(source(1));
    if (write.is("selp")) sums.merge(source(2));
    if (!is_any_of(write, {"add", "sub"})) continue;
    const int sign = write.is("add") ? 1 : -1;
    const Sums second = source(2);
    for (const auto& [times, constant] : source(1))
      for (const auto& other : second)
        if (sums.size() < kMostSums) sums.emplace(times + sign * other.first, constant + sign * other.second);
  }
  return sums;
}

bool ScalarEvolution::is_written_each_trip(RegisterId reg) const {
  const std::vector<Position> writes = writes_of(reg);
  return std::ranges::all_of(cycle_.latches, [&](BlockId latch) {
    return std::ranges::any_of(writes, [&](Position write) {
      return !registers_.at(write).guard && registers_.flow.dominates(write.block, latch);
    });
  });
}

bool ScalarEvolution::advances(RegisterId reg) const {
  return is_written_each_trip(reg) && steps_from(reg, reg, false, 0);
}

bool ScalarEvolution::may_stand_still(const std::vector<const Instruction*>& slice) const {
  std::unordered_set<RegisterId> carried;
  for (const Instruction* instruction : slice) {
    for_each_result(*instruction, [&](RegisterId reg) {
      if (carried_.contains(reg)) carried.insert(reg);
    });
  }
  if (carried.size() != 1) return false;
  const RegisterId reg = *carried.begin();
  return !is_written_each_trip(reg) || sums_of(Operand::of_register(reg), reg, 0).contains({1, 0});
}

Evolution ScalarEvolution::result_of(const Instruction& instruction) const {
  Evolution most = Evolution::invariant;
  for_each_input(instruction, [&](RegisterId reg) { most = std::max(most, of(reg)); });
  return most == Evolution::monotonic && !keeps_advancing(instruction) ? Evolution::irregular : most;
}

}  // namespace hkc::ptx
