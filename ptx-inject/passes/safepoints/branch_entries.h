// ptxas may drop the join of a branch in a loop if a resumed thread jumps past that branch into one of its
// arms. Lanes that part at another branch with the same join would then go round the loop apart. So such a
// thread takes the branch itself.
#pragma once

#include <map>
#include <utility>

#include "ptx-inject/analysis/placement/safepoints.h"

namespace hkc::ptx {

struct Arm {
  BlockId way_in = kNoBlock;  // Leads through the branch to `start`, and runs none of the kernel's own code.
  BlockId start = kNoBlock;   // An empty block, which all threads that take this arm pass.
};

// From the header of a loop around a site to that of the next one, or else to where the site resumes.
using Leg = std::pair<BlockId, BlockId>;
Leg leg_of(const Site& site, size_t depth);

// Adds an arm for each leg that needs one.
std::map<Leg, Arm> add_arms(Routine& kernel, const std::vector<Site>& sites);

}  // namespace hkc::ptx
