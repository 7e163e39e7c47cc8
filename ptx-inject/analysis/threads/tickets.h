// Finds the tickets by which a loop takes its work from a queue:
//
//   while ((i = atomicAdd(next, 1)) < n) work(i);
//
// The exit depends on what other threads do, but the loop waits for none of them. Each look at the counter
// moves it towards the bound, so the loop ends even if all others stand still.
#pragma once

#include <unordered_set>

#include "ptx-inject/analysis/threads/accesses.h"

namespace hkc::ptx {

struct Tickets {
  using Instructions = std::unordered_set<const Instruction*>;

  Instructions draws;   // The atomics.
  Instructions relays;  // Loads by which a ticket gets from the thread that drew it to the others.
  Instructions tests;   // Its comparisons with the bound.
};

// An atomic draws a ticket if all of these hold:
// - It adds a step of known sign, and nothing in the cycle may take that back, as a semaphore does.
// - Each trip compares the result with a bound that the cycle does not move, and leaves once it is past.
// - The cycle does not sleep.
Tickets find_tickets(const Registers& registers, const Accesses& accesses, const Cycle& cycle);

}  // namespace hkc::ptx
