// Places a kernel's safepoints, in four steps:
//
// 1. LoopLengths finds the loops that may run for longer than the time between two polls.
// 2. TierSelector chooses how the threads in each of those can stop without leaving others waiting.
// 3. Each choice becomes a Site, with the registers that are saved there and those that are computed again.
// 4. LoopLengths says how each loop counts its way to the next poll.
#pragma once

#include "ptx-inject/analysis/placement/site.h"
#include "ptx-inject/variants.h"

namespace hkc::ptx {

// `registers` are those of the program's kernel. If it `waits` for other threads, it has no sites unless
// each loop that may wait has one.
Safepoints choose_safepoints(const Program& program, const Registers& registers,
                             const RewriteOptions& options, bool waits);

}  // namespace hkc::ptx
