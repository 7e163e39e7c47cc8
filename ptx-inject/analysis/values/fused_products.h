// The products that ptxas is sure to fuse with sums on the far side of a loop's header. `cx = i * 0.001f`
// before a loop that has `x + cx` is one: the machine code keeps `i`, and multiplies in each sum.
#pragma once

#include <vector>

#include "ptx-inject/analysis/values/registers.h"

namespace hkc::ptx {

struct FusedProduct {
  struct Sum {
    Position position;
    size_t operand = 0;
    std::vector<Position> negations;  // Those on the way from the product.
  };

  Position position;
  size_t variable_factor = 0;    // Which operand may change before the sums, or 0 if both are constants.
  std::vector<Position> copies;  // And negations: all else that reads the product.
  std::vector<Sum> sums;
};

// No two of them share a sum.
std::vector<FusedProduct> find_products_fused_across_loops(const Routine& kernel, const Flow& flow);

}  // namespace hkc::ptx
