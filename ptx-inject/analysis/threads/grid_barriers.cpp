#include "ptx-inject/analysis/threads/grid_barriers.h"

#include <algorithm>

#include "ptx-inject/analysis/threads/accesses.h"

namespace hkc::ptx {
namespace {

// Marks the registers that come from the workspace, and returns the instructions that do more with them than
// compute.
std::vector<Position> follow_workspace(const Registers& registers, std::vector<bool>& marked) {
  std::vector<RegisterId> work;
  const auto mark = [&](RegisterId reg) {
    if (!marked[reg]) work.push_back(reg);
    marked[reg] = true;
  };
  std::vector<Position> uses;
  const auto follow = [&](Position at) {
    for_each_result(registers.at(at), mark);
    if (!registers.at(at).any(kPure) && std::ranges::count(uses, at) == 0) uses.push_back(at);
  };
  for (const BlockId block : registers.flow.order)
    for (Position at{block, 0}; !registers.is_branch(at); ++at.index)
      if (registers.at(at).any(kGridWorkspace)) follow(at);
  while (!work.empty())
    for (const RegisterId reg : std::exchange(work, {}))
      for (const Position read : registers.reads(reg))
        if (!registers.is_branch(read)) follow(read);
  return uses;
}

bool accesses_word(const Instruction& access, const std::vector<bool>& is_of_workspace) {
  if ((!access.is("ld") && !access.is("atom")) || access.guard || !is_register(access.operands[0]))
    return false;
  const RegisterId address = address_operand(access).reg;
  return access.any(kSignals) && !is_floating(access) && size_of(access.type().value_or(Type::b8)) == 4 &&
         address != kNoRegister && is_of_workspace[address];
}

// Whether `load` is all that a loop of one block does, until the word differs from a token.
bool spins_on_word(const Registers& registers, Position load, const std::vector<bool>& is_of_workspace) {
  const Block& block = registers.routine.blocks[load.block];
  const RegisterId word = registers.at(load).operands[0].reg;
  const auto compares = [&](const Instruction& each) {
    if (!each.is("xor") || each.operands.size() != 3) return false;
    const auto [a, b] = std::pair(each.operands[1].reg, each.operands[2].reg);
    return (a == word) != (b == word) && a != kNoRegister && b != kNoRegister && is_of_workspace[a] &&
           is_of_workspace[b];
  };
  const auto does_more = [](const Instruction& each) { return each.is_instruction() && !each.any(kPure); };
  return block.condition && (block.taken == load.block) != (block.next == load.block) &&
         registers.only_write(word) && std::ranges::count_if(block.code, does_more) == 1 &&
         std::ranges::any_of(block.code, compares);
}

bool starts_at_barrier(const Block& block) { return !block.code.empty() && block.code.front().any(kBarrier); }

// Whether all ways from the fork of `wait` lead to its join, with no barrier or other loop on them.
bool joins_at_once(const Registers& registers, const GridWait& wait) {
  const Flow& flow = registers.flow;
  std::unordered_set<BlockId> seen{wait.join};
  for (std::vector<BlockId> work = flow.successors[wait.fork]; !work.empty();) {
    const BlockId block = work.back();
    work.pop_back();
    if (!seen.insert(block).second) continue;
    if (flow.successors[block].empty() || starts_at_barrier(registers.routine.blocks[block]) ||
        (block != wait.spin && flow.loop_of[block] != flow.loop_of[wait.join]) || block == wait.fork)
      return false;
    work.insert(work.end(), flow.successors[block].begin(), flow.successors[block].end());
  }
  return seen.contains(wait.spin);
}

std::optional<GridWait> find_wait_at(const Registers& registers, Position load) {
  const Flow& flow = registers.flow;
  const std::vector<Block>& blocks = registers.routine.blocks;
  GridWait wait{.spin = load.block, .word = registers.at(load).operands[0].reg, .way_out = load.block};
  if (flow.loops[flow.loop_of[wait.spin]].blocks.size() != 1) return std::nullopt;
  const auto goes_straight_on = [&](BlockId block) {
    return flow.successors[block].size() == 1 && !starts_at_barrier(blocks[block]);
  };
  wait.join = blocks[wait.spin].taken == wait.spin ? blocks[wait.spin].next : blocks[wait.spin].taken;
  while (flow.predecessors[wait.join].size() == 1) {
    if (!goes_straight_on(wait.join)) return std::nullopt;
    wait.way_out = std::exchange(wait.join, flow.successors[wait.join][0]);
  }
  for (wait.end = wait.join; !starts_at_barrier(blocks[wait.end]);) {
    if (!goes_straight_on(wait.end)) return std::nullopt;
    wait.end = flow.successors[wait.end][0];
    if (flow.predecessors[wait.end].size() != 1) return std::nullopt;
  }
  wait.fork = flow.dominator[wait.join];
  const bool is_plain = !blocks[wait.end].code.front().has_result() && joins_at_once(registers, wait);
  return is_plain ? std::optional(wait) : std::nullopt;
}

// False if `use` is no part of a grid barrier.
bool add_to_barriers(const Registers& registers, Position use, GridBarriers& barriers) {
  const Instruction& access = registers.at(use);
  if (!accesses_word(access, barriers.is_of_workspace)) return false;
  if (access.is("atom")) {
    barriers.arrivals.push_back(use);
    return access.has("add");
  }
  if (registers.reads(access.operands[0].reg).empty()) return true;  // It only acquires.
  if (!spins_on_word(registers, use, barriers.is_of_workspace)) return false;
  const std::optional<GridWait> wait = find_wait_at(registers, use);
  if (!wait || std::ranges::count(barriers.waits, wait->end, &GridWait::end) != 0) return false;
  barriers.waits.push_back(*wait);
  return true;
}

}  // namespace

GridBarriers find_grid_barriers(const Registers& registers) {
  GridBarriers barriers{.is_of_workspace = std::vector<bool>(registers.count())};
  for (const Position use : follow_workspace(registers, barriers.is_of_workspace)) {
    if (add_to_barriers(registers, use, barriers)) continue;
    return {.obstacle = fmt::format(
                "uses its grid's workspace in another way than an optimised grid.sync() does (PTX line {})",
                registers.at(use).line)};
  }
  if (barriers.arrivals.empty() || barriers.waits.empty())
    return {.obstacle = "reads %envreg1 or %envreg2, but has no grid barrier to stop at"};
  std::ranges::sort(barriers.arrivals, {}, [](Position at) { return std::pair(at.block, at.index); });
  std::ranges::sort(barriers.waits, {},
                    [&](const GridWait& wait) { return std::ranges::find(registers.flow.order, wait.end); });
  return barriers;
}

void hide_grid_barriers(Routine& kernel, const GridBarriers& barriers) {
  for_each_instruction(kernel, [&](Instruction& instruction) {
    if (accesses_word(instruction, barriers.is_of_workspace)) instruction.traits &= ~(kLoads | kSignals);
  });
}

}  // namespace hkc::ptx
