// ptxas may drop the join of a branch in a loop if a resumed thread jumps past that branch into one of its
// arms. Lanes that part at another branch with the same join would then go round the loop apart. So such a
// thread takes the branch itself.
#pragma once

#include <map>
#include <utility>

#include "ptx-inject/analysis/placement/site.h"

namespace hkc::ptx {

struct BranchEntry {
  BlockId way_in = kNoBlock;  // Leads through the branch to `start`, and runs none of the kernel's own code.
  BlockId start = kNoBlock;   // An empty block, which all threads that take this arm pass.
};

// A part of a resumed thread's path: from the header of a loop around its site to that of the next one, or
// else to where the site resumes.
using Segment = std::pair<BlockId, BlockId>;
Segment segment_of(const Site& site, size_t depth);

// Adds an entry for each segment that needs one.
std::map<Segment, BranchEntry> add_branch_entries(Routine& kernel, const std::vector<Site>& sites);

}  // namespace hkc::ptx
