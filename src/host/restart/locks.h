// Taking flock and OFD locks again. The restarted process takes its POSIX locks itself.
#pragma once

#include <span>
#include <string>

#include "src/host/restart/restoring.h"

namespace hkc::host::files {

// These fail() if another process holds a lock that conflicts. check_locks() leaves none behind.
void check_locks(std::span<const Lock> locks, const std::string& path, const Description& description);
void take_locks(std::span<const Lock> locks, const std::string& path, int fd);

}  // namespace hkc::host::files
