// Floating-point products that ptxas may fuse into a later sum. Anything that comes between the two and makes
// it keep the product apart would change the rounding.
//
// ptxas fuses a product only if all its uses are sums, so that it can drop the multiplication. If one of
// those is in another block, a factor must also be a constant: a literal, a parameter or a __constant__.
#pragma once

#include <optional>
#include <vector>

#include "ptx-inject/analysis/values/invariants.h"
#include "ptx-inject/analysis/values/liveness.h"

namespace hkc::ptx {

// An approximate quotient or reciprocal, whose last step ptxas may fuse. No modifier forbids that.
bool ends_in_product(const Instruction& instruction);
// That, or a plain multiplication.
bool multiplies(const Instruction& instruction);
// Whether ptxas sees a product through `instruction`: a copy, a packing or unpacking, or a change of sign.
bool passes_on(const Instruction& instruction);

class Products {
 public:
  // Of blocks, only the `wanted` ones may be asked about, and of loops those with such headers.
  Products(const Registers& registers, const std::vector<bool>& wanted);

  bool is_product(RegisterId reg) const { return is_product_[reg]; }
  // The registers in which a product may be on its way to a sum at the start of `block`.
  const std::vector<RegisterId>& crossing(BlockId block) const { return crossing_[block]; }
  bool cross(BlockId block) const { return !crossing_[block].empty(); }
  // Whether ptxas may fuse one of them.
  bool fuse_across(BlockId block) const;
  // The same at the header of a long loop. One that merges with other values there is fused only if ptxas
  // unrolls the loop.
  bool fuse_across_header(LoopId loop, const Invariants& invariants) const;
  // A product of one trip may reach a sum outside that trip, and then be fused otherwise if the loop is
  // unrolled. These are the multiplications whose rounding must be spelt out to prevent that; nothing if that
  // won't do.
  std::optional<std::vector<Position>> pins_for_unrolling(LoopId loop, const Invariants& invariants) const;

 private:
  bool is_addend(Position read) const;
  bool only_added_within(LoopId loop, RegisterId reg, int depth) const;
  bool add_sources(LoopId loop, Position write, int depth, std::vector<Position>& sources) const;
  bool is_needed_whole(RegisterId reg, const std::vector<Position>& writes) const;
  bool has_computed_factors(Position product, const Invariants& invariants) const;

  const Registers& registers_;
  std::vector<bool> is_product_;  // By register, through all that passes_on.
  std::vector<bool> is_added_;
  LiveSets crossing_;
};

}  // namespace hkc::ptx
