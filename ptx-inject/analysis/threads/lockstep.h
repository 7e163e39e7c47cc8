// Old code uses volatile shared memory to pass values between the lanes of a warp, and counts on their
// running in lockstep. So each volatile access starts out as a kCollective, which a safepoint must not split.
#pragma once

#include "ptx-inject/ir/routine.h"

namespace hkc::ptx {

// Takes that trait from the kernel's accesses whose order among lanes can't matter: those that are not to
// shared memory, and those with no conflicting access between the same two barriers or collectives.
void relax_volatile_accesses(Program& program);

}  // namespace hkc::ptx
