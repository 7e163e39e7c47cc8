// Gives one process of a job its own part of the table of descriptors.
#pragma once

#include <span>

#include "src/host/records/tree.h"

namespace hkc::restore {

// The lowest number above those of every member.
int first_free_of(const host::Tree& tree);

// Also sets the working directory and the umask. Closes all else but `keep`, which must lie at `first_free`
// or above. It fail()s on an error.
void place_descriptors(const host::Member& member, int first_free, std::span<const int> keep);

}  // namespace hkc::restore
