// Random kernels whose result does not depend on how their threads interleave, but does on every value that
// any of them ever holds, and on each trip of each loop running exactly once.
#pragma once

#include <cstdint>

#include "tests/unit/passes/rig/rig.h"

namespace hkc::test {

// Whether their threads also wait for each other, at spin locks, in a chain or at a barrier for the whole
// grid.
enum class Waits { no, yes };

Job random_kernel(uint64_t seed, Waits waits = Waits::no);

}  // namespace hkc::test
