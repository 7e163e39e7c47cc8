// Experiments on the driver, with no hkc in the process. Each prints its answer, and fail()s only if it
// can't get one. Each runs in a process of its own, whose first GPU's primary context is current.
#pragma once

#include <cstddef>

namespace hkc::questions {

void ask_about_holes();
void ask_about_covered_holes();
void ask_about_leftovers();
void ask_about_leftovers_with_nvml();

void ask_about_host_memory();
void ask_about_exportable_memory();
void ask_about_reservations();

void ask_about_freed_managed_memory();
void ask_about_managed_address();

void ask_about_waiting_lanes();
void ask_about_gate_and_poll();

// The driver's own checkpoint of this much device memory, and a pinned copy of it, as one line of JSON.
void time_baselines(size_t bytes);

}  // namespace hkc::questions
