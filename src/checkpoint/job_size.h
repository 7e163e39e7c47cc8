// About how much an image of this job would hold now, before compression.
#pragma once

#include <cstdint>
#include <vector>

#include "src/host/family_blockers.h"

namespace hkc::checkpoint {

uint64_t likely_host_bytes(const std::vector<host::Relative>& relatives);
// With this process's device memory. That of its members is out of sight.
uint64_t likely_job_bytes();

}  // namespace hkc::checkpoint
