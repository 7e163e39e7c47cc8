#include <algorithm>
#include <map>

#include "ptx-inject/passes/passes.h"

namespace hkc::ptx {
namespace {

void merge_space(Program& program, std::vector<Routine>& entries, Space space) {
  const auto is_part = [&](const Variable& variable) {
    return variable.space == space && !is_dynamic_shared(variable);
  };
  std::vector<Variable> parts;
  std::ranges::copy_if(entries[0].head.variables, std::back_inserter(parts), is_part);
  for (const auto& [name, variable] : program.variables)
    if (is_part(variable)) parts.push_back(variable);
  std::erase_if(program.variables, [&](const auto& entry) { return is_part(entry.second); });
  // The strictest first, which leaves the least padding.
  std::ranges::stable_sort(parts, std::greater(), &Variable::alignment);

  Variable whole{
      .name = fmt::format("__hkc_{}", name_of(space)), .space = space, .align = parts[0].alignment()};
  std::map<std::string, int64_t> offsets;
  uint64_t end = 0;
  for (const Variable& part : parts) {
    end = round_up(end, part.alignment());
    offsets[part.name] = static_cast<int64_t>(end);
    end += part.size();
  }
  whole.dimensions = {end};

  for (Routine& entry : entries) {
    std::erase_if(entry.head.variables, is_part);
    entry.head.variables.push_back(whole);
    for_each_instruction(entry, [&](Instruction& instruction) {
      for_each_operand(instruction, [&](Operand& operand) {
        const auto found = names_symbol(operand) ? offsets.find(operand.name) : offsets.end();
        if (found == offsets.end()) return;
        operand.name = whole.name;
        operand.value += found->second;
      });
    });
  }
}

}  // namespace

void merge_variables(Program& program, std::vector<Routine>& entries, const std::set<Space>& spaces) {
  // Constants and parameters have one layout for both variants already.
  for (const Space space : {Space::shared, Space::local})
    if (spaces.contains(space)) merge_space(program, entries, space);
}

}  // namespace hkc::ptx
