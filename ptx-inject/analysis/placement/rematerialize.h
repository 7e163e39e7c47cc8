// Finds the registers that need not be saved, because they can be computed again from others that are.
#pragma once

#include <vector>

#include "ptx-inject/analysis/placement/site.h"

namespace hkc::ptx {

// ptxas folds a value such as `index * 8` into its uses, unless a save needs it whole. So this takes such
// registers out of `site.saved`, and returns the instructions that compute them, in order. The invariants
// that those read are added to `recomputed`.
std::vector<Instruction> rematerialize_derived(const Registers& registers, const Invariants& invariants,
                                               Site& site, std::vector<RegisterId>& recomputed);

}  // namespace hkc::ptx
