// flock, POSIX and OFD locks.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "src/host/files/kind.h"

namespace hkc::host::files {

// While threads are stopped. POSIX locks become late steps, since any close of the file drops them.
Result<std::vector<Lock>> save_locks(const Probe& probe, Saving& saving);

// These fail() if another process holds a lock that conflicts. check_locks() leaves none behind.
void check_locks(std::span<const Lock> locks, const std::string& path, const Description& description);
void take_locks(std::span<const Lock> locks, const std::string& path, int fd);

}  // namespace hkc::host::files
