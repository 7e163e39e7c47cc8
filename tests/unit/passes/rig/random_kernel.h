// Random kernels whose result does not depend on how their threads interleave, but does on every value that
// any of them ever holds, and on each trip of each loop running exactly once.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "tests/unit/passes/rig/rig.h"

namespace hkc::test {

// Whether their threads also wait for each other, at spin locks, in a chain or at a barrier for the whole
// grid.
enum class Waits { no, yes };

Job random_kernel(uint64_t seed, Waits waits = Waits::no);

// Each call yields new random code, which all threads that come to it run to its end.
struct Fillers {
  std::function<std::string()> alone;     // In which no thread meets another.
  std::function<std::string()> together;  // For a place that all threads of the CTA come to.
};
// Writes the main part of a kernel.
using Core = std::function<std::string(const Fillers&)>;

Job random_kernel(uint64_t seed, const Core& core);

}  // namespace hkc::test
