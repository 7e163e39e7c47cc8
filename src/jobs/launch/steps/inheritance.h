// Gives a launcher what it would have inherited from the script, but on the allocation that the job has now.
#pragma once

#include "src/jobs/steps/protocol.h"

namespace hkc::jobs::steps {

// The entries of `environment` that a batch system sets for each allocation, and hkc's settings.
Words allocation_in(const Words& environment);

// Leaves only what the script has changed of `own`, the hub's.
void drop_what_is_unchanged(Inheritance& script, const Inheritance& own);

// The script's variables. Those that it has kept from its `first` allocation become the `present` one's.
Words on_present_allocation(const Words& script, const Words& first, const Words& present);

// In a child of the hub. libhkc and its own variables stay behind. fail()s on an error.
[[noreturn]] void become_launcher(const Words& command, const Inheritance& script, const Inheritance& own);

void set_limits(const std::vector<Limit>& limits);

}  // namespace hkc::jobs::steps
