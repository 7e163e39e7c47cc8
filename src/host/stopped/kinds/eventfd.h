#pragma once

#include <cstdint>

namespace hkc::host::files {

// Tells by trying, for kernels before 6.5, whose fdinfo doesn't say. Leaves the count as it was.
bool acts_as_semaphore(int fd, uint64_t count);

}  // namespace hkc::host::files
