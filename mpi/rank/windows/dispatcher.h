// Takes in the orders for all of this rank's windows, and keeps their targets going.
//
// That happens in any MPI call that makes progress. An origin must not wait for ever on a rank that computes,
// so while there are windows a thread looks for orders too. It mostly sleeps, and runs none of the app's
// callbacks. To a checkpoint it is one more thread of the app's.
#pragma once

#include "mpi/rank/windows/target.h"

namespace hkc::mpi {

// Orders for the window with that context go to `target`, until it is removed.
void add_target(uint64_t window, Target& target, bool has_other_ranks);
void remove_target(uint64_t window);

}  // namespace hkc::mpi
