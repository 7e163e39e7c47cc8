// From basic blocks back to a list of statements.
#pragma once

#include "ptx-inject/ir/routine.h"

namespace hkc::ptx {

// Lays the blocks out by Block::place, and leaves out those that the entry cannot reach.
Function linearize(Routine routine);

}  // namespace hkc::ptx
