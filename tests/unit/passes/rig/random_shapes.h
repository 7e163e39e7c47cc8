// Random kernels, as in random_kernel.h, that are built around atomics, clocks and grid barriers.
#pragma once

#include <cstdint>

#include "tests/unit/passes/rig/rig.h"

namespace hkc::test {

// Waits for no other thread, though it looks as if it did: it has a tally, a scatter, a work queue or a
// clock.
Job random_look_alike(uint64_t seed);

// Does wait, in a loop that looks like one of those: at a ticket lock, a semaphore or a counter, or for the
// producer of an item.
Job random_disguised_wait(uint64_t seed);

// Passes values between its CTAs at grid barriers, in the forms that cooperative groups compile to.
Job random_cooperative_kernel(uint64_t seed);

}  // namespace hkc::test
