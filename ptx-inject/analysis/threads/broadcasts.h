// The usual way for one thread to tell its CTA something: it writes a shared variable, and all read that
// after a barrier.
#pragma once

#include <unordered_set>

#include "ptx-inject/analysis/values/registers.h"

namespace hkc::ptx {

using Broadcasts = std::unordered_set<const Instruction*>;

// The loads that give all threads the same value, provided that they all wait at the same barriers: the
// variable is only ever reached by its name, and nothing writes it between the barriers around the load.
Broadcasts find_broadcasts(const Program& program, const Registers& registers);

}  // namespace hkc::ptx
