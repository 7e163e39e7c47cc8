// The answer to `hkc status`.
#pragma once

#include <string>
#include <vector>

#include "src/base/error.h"
#include "src/image/manifest.h"

namespace hkc::checkpoint {

// Running kernels stand still for a moment, to have their CTAs counted.
// For a process below the root of its job.
std::string describe_member(const std::vector<Error>& blockers);

std::string describe_status(const image::Manifest& identity, const std::string& last_checkpoint, bool writing,
                            const std::vector<Error>& blockers);

}  // namespace hkc::checkpoint
