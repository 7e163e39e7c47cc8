#include "ptx-inject/analysis/threads/broadcasts.h"

#include <map>

namespace hkc::ptx {
namespace {

struct Uses {
  std::vector<Position> loads;
  std::vector<BlockId> stores;
  bool has_others = false;
};

std::map<std::string_view, Uses> find_uses(const Registers& registers) {
  std::map<std::string_view, Uses> uses;
  for (const BlockId block : registers.flow.order) {
    for (Position at{block, 0}; !registers.is_branch(at); ++at.index) {
      const Instruction& instruction = registers.at(at);
      for_each_operand(instruction, [&](const Operand& operand) {
        if (!names_symbol(operand)) return;
        Uses& use = uses[operand.name];
        const bool is_access = operand.kind == Operand::Kind::address && instruction.space() == Space::shared;
        if (is_access && instruction.is("ld")) {
          use.loads.push_back(at);
        } else if (is_access && instruction.is("st")) {
          use.stores.push_back(block);
        } else {
          use.has_others = true;
        }
      });
    }
  }
  return uses;
}

}  // namespace

Broadcasts find_broadcasts(const Program& program, const Registers& registers) {
  Broadcasts found;
  if (!(registers.routine.traits & kBarrier)) return found;
  const Flow& flow = registers.flow;
  const auto has_no_barrier = [&](BlockId block) {
    const std::vector<Instruction>& code = registers.routine.blocks[block].code;
    return code.empty() || !code.front().any(kBarrier);
  };
  Edges back;
  for (const auto& [name, uses] : find_uses(registers)) {
    if (uses.has_others || uses.loads.empty()) continue;
    const Variable* variable = program.find_variable(std::string(name));
    if (!variable || is_dynamic_shared(*variable)) continue;  // All extern arrays are the same memory.
    if (back.empty()) {
      back = flow.predecessors;
      for (const BlockId block : flow.order)
        if (!has_no_barrier(block)) back[block].clear();
    }
    // Back from each store to the barriers before it, and from those to all that other threads may run
    // meanwhile.
    std::vector<bool> races(back.size());
    for (const BlockId block : uses.stores) races[block] = true;
    spread(races, back, [](BlockId) { return true; });
    spread(races, flow.successors, has_no_barrier);
    for (const Position load : uses.loads)
      if (!races[load.block]) found.insert(&registers.at(load));
  }
  return found;
}

}  // namespace hkc::ptx
