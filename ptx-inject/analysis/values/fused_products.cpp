#include "ptx-inject/analysis/values/fused_products.h"

#include <algorithm>

#include "ptx-inject/analysis/values/folding.h"
#include "ptx-inject/analysis/values/products.h"

namespace hkc::ptx {
namespace {

bool is_plain_product(const Instruction& instruction) {
  constexpr Type kTypes[] = {Type::f16, Type::f16x2, Type::f32, Type::f64};
  return is_contractible(instruction, "mul") && !instruction.guard && !instruction.has("sat") &&
         instruction.type() && std::ranges::count(kTypes, *instruction.type()) != 0 &&
         instruction.operands.size() == 3 && is_register(instruction.operands[0]);
}

class FusedProductFinder {
 public:
  FusedProductFinder(const Registers& registers, const std::vector<bool>& headers)
      : registers_(registers), headers_(headers), products_(registers, headers), invariants_(registers) {}

  std::vector<FusedProduct> find() const {
    std::vector<bool> crosses(registers_.count());
    for (BlockId block = 0; block < headers_.size(); ++block)
      for (const RegisterId reg : products_.crossing(block)) crosses[reg] = true;
    const auto result_crosses = [&](Position write) { return crosses[registers_.at(write).operands[0].reg]; };
    std::vector<FusedProduct> found;
    for (const BlockId block : registers_.flow.order) {
      for (Position at{block, 0}; !registers_.is_branch(at); ++at.index) {
        FusedProduct product{.position = at};
        if (is_plain_product(registers_.at(at)) && follow(product, at, {}) &&
            (result_crosses(at) || std::ranges::any_of(product.copies, result_crosses)) &&
            has_constant_factor(product) && has_no_rival(product))
          found.push_back(std::move(product));
      }
    }
    return found;
  }

 private:
  // Whether the result of `write` only ever goes to sums that can take it in.
  bool follow(FusedProduct& product, Position write, const std::vector<Position>& negations) const {
    constexpr size_t kMostCopies = 8;
    const RegisterId reg = registers_.at(write).operands[0].reg;
    if (!registers_.only_write(reg) || product.copies.size() > kMostCopies) return false;
    const Instruction& multiply = registers_.at(product.position);
    return std::ranges::all_of(registers_.reads(reg), [&](Position read) {
      if (registers_.is_branch(read) || !registers_.precedes(write, read)) return false;
      const Instruction& reader = registers_.at(read);
      const bool matches = reader.type() == multiply.type() && reader.has("ftz") == multiply.has("ftz");
      if (is_copy(reader) || (reader.is("neg") && matches && is_register(reader.operands[0]))) {
        product.copies.push_back(read);
        std::vector<Position> longer = negations;
        if (reader.is("neg")) longer.push_back(read);
        return follow(product, read, longer);
      }
      if (!matches || reader.operands.size() != 3 ||
          (!is_contractible(reader, "add") && !is_contractible(reader, "sub")))
        return false;
      // `p + p` needs the product by itself.
      if (std::ranges::count(product.sums, read, &FusedProduct::Sum::position) != 0) return false;
      product.sums.push_back({read, reader.operands[1].reg == reg ? size_t{1} : size_t{2}, negations});
      return true;
    });
  }

  // The product of two literals is worked out beforehand, and so is not fused.
  bool has_constant_factor(FusedProduct& product) const {
    const std::vector<Operand>& operands = registers_.at(product.position).operands;
    const Known first = how_known(registers_, invariants_, operands[1], product.position);
    const Known second = how_known(registers_, invariants_, operands[2], product.position);
    const auto is_constant = [&](const Operand& operand, Known known) {
      return (known == Known::literal || known == Known::in_bank) &&
             (!is_register(operand) || invariants_.contains(operand.reg));
    };
    const bool is_first_constant = is_constant(operands[1], first);
    const bool is_second_constant = is_constant(operands[2], second);
    product.variable_factor = !is_first_constant ? 1 : !is_second_constant ? 2 : 0;
    return (is_first_constant || is_second_constant) &&
           (is_unknown_to_compiler(first) || is_unknown_to_compiler(second));
  }

  // A sum of two products takes in only one. Which, and what that means for their other sums, is left to
  // ptxas.
  bool has_no_rival(const FusedProduct& product) const {
    return std::ranges::none_of(product.sums, [&](const FusedProduct::Sum& sum) {
      const Operand& other = registers_.at(sum.position).operands[3 - sum.operand];
      return is_register(other) && may_be_product(other.reg, sum.position);
    });
  }

  // A merge is none, unless ptxas unrolls the loop that makes it.
  bool may_be_product(RegisterId reg, Position reader) const {
    if (!products_.is_product(reg)) return false;
    const std::vector<Position> writes = reaching_writes(registers_, reg, reader);
    const LoopId loop = registers_.flow.loop_of[reader.block];
    return std::ranges::any_of(writes, [&](Position write) {
      const Instruction& writer = registers_.at(write);
      const bool starts_loop = writes.size() > 1 && loop != kNoLoop && registers_.written_in(loop, reg) &&
                               !registers_.flow.contains(loop, write.block);
      return !starts_loop && (multiplies(writer) || passes_on(writer));
    });
  }

  const Registers& registers_;
  const std::vector<bool>& headers_;
  Products products_;
  Invariants invariants_;
};

}  // namespace

std::vector<FusedProduct> find_products_fused_across_loops(const Routine& kernel, const Flow& flow) {
  const auto has_product = [](const Block& block) {
    return std::ranges::any_of(block.code, is_plain_product);
  };
  if (!flow.reducible || std::ranges::none_of(kernel.blocks, has_product)) return {};
  std::vector<bool> headers(kernel.blocks.size());
  for (const Loop& loop : flow.loops) headers[loop.header] = true;
  const Registers registers(kernel, flow);
  return FusedProductFinder(registers, headers).find();
}

}  // namespace hkc::ptx
