// Floating-point products that ptxas may fuse into a later sum. Anything that comes between the two and makes
// it keep the product apart would change the rounding.
#pragma once

#include <vector>

#include "ptx-inject/analysis/values/liveness.h"

namespace hkc::ptx {

// An approximate quotient or reciprocal, whose last step ptxas may fuse. No modifier forbids that.
bool ends_in_product(const Instruction& instruction);
// Whether ptxas sees a product through `instruction`: a copy, a packing or unpacking, or a change of sign.
bool passes_on(const Instruction& instruction);

class Products {
 public:
  // The questions below are only about `wanted` blocks, and loops with such headers.
  Products(const Registers& registers, const std::vector<bool>& wanted);

  // Whether a product may be on its way to a sum at the start of `block`.
  bool cross(BlockId block) const { return !crossing_[block].empty(); }
  // The same at a loop's header, where one that merges with other values is fused only if ptxas unrolls.
  bool fuse_across_header(LoopId loop) const;
  // Whether a product of one trip may reach a sum outside that trip, so that unrolling would matter.
  bool leave_trip(LoopId loop) const;

 private:
  bool is_addend(Position read) const;
  bool only_added_within(LoopId loop, RegisterId reg, int depth) const;
  bool may_be_unrolled(LoopId loop) const;

  const Registers& registers_;
  std::vector<bool> is_product_;  // By register, through all that passes_on.
  std::vector<bool> is_added_;
  LiveSets crossing_;
};

}  // namespace hkc::ptx
