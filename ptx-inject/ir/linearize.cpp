#include "ptx-inject/ir/linearize.h"

#include <algorithm>

namespace hkc::ptx {
namespace {

std::vector<BlockId> lay_out(const Routine& routine) {
  std::vector<bool> reached(routine.blocks.size());
  std::vector<BlockId> layout;
  const auto reach = [&](BlockId block) {
    if (!reached[block]) layout.push_back(block);
    reached[block] = true;
  };
  reach(routine.entry);
  for (size_t i = 0; i < layout.size(); ++i) for_each_edge(routine.blocks[layout[i]], reach);
  std::ranges::sort(layout, {}, [&](BlockId block) { return std::pair(routine.blocks[block].place, block); });
  return layout;
}

void add_jump(Function& function, BlockId target, Guard guard, bool uniform) {
  function.body.push_back(
      Statement::instruction(uniform ? "bra.uni" : "bra", {Operand::of_label(label_of(target))}, guard));
}

void add_branches(Function& function, Block& block, BlockId following, bool next_is_behind) {
  if (block.index != kNoRegister) {
    TargetList list{.name = "$hkc_t" + std::to_string(function.target_lists.size())};
    for (const BlockId target : block.table) list.targets.push_back(label_of(target));
    function.body.push_back(Statement::instruction(
        "brx.idx", {Operand::of_register(block.index), Operand::of_symbol(list.name)}));
    function.target_lists.push_back(std::move(list));
  }
  if (block.condition) {
    // nvcc ends some loops with a jump over a jump back. Turned round, ptxas would not unroll them.
    if (block.taken == following && !next_is_behind) {
      std::swap(block.taken, block.next);
      block.condition.negated = !block.condition.negated;
    }
    add_jump(function, block.taken, block.condition, block.uniform_branch);
  }
  if (block.next != kNoBlock && block.next != following) add_jump(function, block.next, {}, true);
}

}  // namespace

Function linearize(Routine routine) {
  const std::vector<BlockId> layout = lay_out(routine);
  Function function = std::move(routine.head);
  size_t statements = 0;
  for (const BlockId id : layout) statements += routine.blocks[id].code.size() + 3;
  function.body.reserve(statements);
  std::vector<bool> is_behind(routine.blocks.size());
  for (size_t i = 0; i < layout.size(); ++i) {
    Block& block = routine.blocks[layout[i]];
    is_behind[layout[i]] = true;
    function.body.push_back(Statement::label(label_of(layout[i])));
    for (Statement& statement : block.code) function.body.push_back(std::move(statement));
    add_branches(function, block, i + 1 < layout.size() ? layout[i + 1] : kNoBlock,
                 block.next != kNoBlock && is_behind[block.next]);
  }
  return function;
}

}  // namespace hkc::ptx
