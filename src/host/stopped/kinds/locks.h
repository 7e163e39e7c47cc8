// flock, POSIX and OFD locks.
#pragma once

#include <vector>

#include "src/host/stopped/kinds/kind.h"

namespace hkc::host::files {

// POSIX locks become late steps, since any close of the file drops them.
Result<std::vector<Lock>> save_locks(const Probe& probe, Saving& saving);

struct flock range_of(const Lock& lock);
// False, with errno set, if it can't be taken at once.
bool try_lock(const Lock& lock, int fd);

}  // namespace hkc::host::files
