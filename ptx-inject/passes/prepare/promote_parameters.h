// The last step of inlining.
#pragma once

#include <set>
#include <string>

#include "ptx-inject/ir/routine.h"

namespace hkc::ptx {

// Turns the .param variables of inlined calls into registers. One whose address is taken, or whose parts
// overlap, goes to local memory instead.
void promote_parameters(Routine& routine, const std::set<std::string>& names);

}  // namespace hkc::ptx
