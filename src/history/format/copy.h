#pragma once

#include <cstdint>

namespace hkc::history {

// Copies a range to the same offset of an empty file, which then ends where the range does. It keeps holes,
// shares blocks where the file system can, and moves both descriptors' offsets. Returns 0 or an error number.
int copy_range(int from, int to, uint64_t offset, uint64_t length);

}  // namespace hkc::history
