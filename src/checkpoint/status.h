// The answer to `hkc status`.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "src/base/error.h"
#include "src/image/manifest.h"

namespace hkc::checkpoint {

// For how long, if it is.
using Suspended = std::optional<std::chrono::microseconds>;

// Running kernels stand still for a moment, to have their CTAs counted.
// For a process below the root of its job.
std::string describe_member(const Suspended& suspended, const std::vector<Error>& blockers);

std::string describe_status(const image::Manifest& identity, const std::string& last_checkpoint, bool writing,
                            const Suspended& suspended, const std::vector<Error>& blockers);

}  // namespace hkc::checkpoint
