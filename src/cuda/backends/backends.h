#pragma once

#include "src/cuda/backends/backend.h"

namespace hkc::cuda {

// The back end that HKC_DATA_PATH names. A restart may change the setting, but a process that has used the
// direct back end keeps it, for the sake of the memory that it has allocated.
MemoryBackend& memory_backend();

}  // namespace hkc::cuda
