#pragma once

#include <cstdint>
#include <string>

namespace hkc {

// Bytes of host memory that this process can still take: the least of what the machine and each cgroup above
// the process have left, counting file cache as free. `root` is where /proc and /sys are looked for.
uint64_t available_memory(const std::string& root = "");

}  // namespace hkc
