// Resuming a kernel whose CTAs wait for each other.
//
// They count on all that have started being resident, but the GPU may have less room than when they stopped.
// Those that got in could then spin for ever. So until each has had its place, the launch is stopped now and
// again, and those that were left out go first. Nothing is queued behind it meanwhile.
#pragma once

#include "src/cuda/ledger.h"

namespace hkc::cuda {

// Chooses the seats of what is left of `launch`, whose saved CTAs are in the order in which it ran them, and
// who goes first. `seating` is that of the run that has just stopped.
void assign_seats(const Context& context, const Launch& launch, const std::optional<Seating>& seating,
                  Progress& left);

// Looks at who has started. Returns whether it is time for others to have a turn.
bool watch_seats(Stream& stream);
// Stops the launch, so that its other CTAs get in. If none has yet, it stops the other kernels that wait
// instead: they may fill the GPU while they wait for this one.
void change_turns(Stream& stream);

}  // namespace hkc::cuda
