#include <algorithm>
#include <map>

#include "ptx-inject/ir/builder.h"
#include "ptx-inject/passes/passes.h"

// ptxas fuses the copies just as it did the original, so they add no machine code.
namespace hkc::ptx {

void sink_products(Routine& kernel, const std::vector<FusedProduct>& products) {
  const auto at = [&](Position position) -> Instruction& {
    return kernel.blocks[position.block].code[position.index];
  };
  const auto like = [&](const Operand& operand) {
    return Operand::of_register(kernel.head.add_register(kernel.head.registers[operand.reg].type));
  };
  // By block and index: what takes an instruction's place. No instruction moves until all are known.
  std::map<BlockId, std::map<uint32_t, std::vector<Instruction>>> replacements;
  const auto replace = [&](Position position) -> std::vector<Instruction>& {
    return replacements[position.block][position.index];
  };
  for (const FusedProduct& product : products) {
    Instruction multiply = at(product.position);
    std::vector<Instruction>& in_place = replace(product.position);
    if (product.variable_factor != 0) {
      Operand& factor = multiply.operands[product.variable_factor];
      const Operand kept = like(factor);
      in_place.emplace_back(Statement::instruction(
          fmt::format("mov.{}", bits_name(size_of(*multiply.type()))), {kept, factor}));
      factor = kept;
    }
    for (const Position copy : product.copies) replace(copy);
    for (const FusedProduct::Sum& sum : product.sums) {
      std::vector<Instruction>& steps = replace(sum.position);
      steps.push_back(multiply);
      Operand value = steps.back().operands[0] = like(multiply.operands[0]);
      for (const Position negation : sum.negations) {
        Instruction& step = steps.emplace_back(at(negation));
        step.operands[1] = value;
        value = step.operands[0] = like(value);
      }
      steps.emplace_back(at(sum.position)).operands[sum.operand] = value;
    }
  }
  for (auto& [block, by_index] : replacements) {
    std::vector<Instruction> old = std::exchange(kernel.blocks[block].code, {});
    std::vector<Instruction>& code = kernel.blocks[block].code;
    for (uint32_t index = 0; index < old.size(); ++index) {
      if (const auto found = by_index.find(index); found != by_index.end()) {
        std::ranges::move(found->second, std::back_inserter(code));
      } else {
        code.push_back(std::move(old[index]));
      }
    }
  }
}

}  // namespace hkc::ptx
