// Random kernels of the kinds that sum things up. As with random_kernel(), the result depends on each trip of
// each loop running exactly once, and not on how threads interleave.
#pragma once

#include <cstdint>

#include "tests/unit/passes/rig/rig.h"

namespace hkc::test {

// Strided loops before trees and shuffles, within loops over rows that a CTA or a warp takes, and behind
// branches on loaded values.
Job random_reduction(uint64_t seed);

// Products on their way to sums across loops, with factors of every kind that ptxas tells apart.
Job random_products(uint64_t seed);

}  // namespace hkc::test
