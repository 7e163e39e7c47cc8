// Gives the recorder its options. This is ordinary code.
#pragma once

#include <cstdint>
#include <string>

#include "src/base/settings/types.h"

namespace hkc::history {

// The defaults, as this process's environment and working directory make them, and then the user's changes.
// Repositories and environments that are made after `job_start_ns` are the job's, unless that is 0.
std::string places_for(const Settings& settings, int64_t job_start_ns = 0);

// Calls set_options() with the current settings. Do so before an epoch is begun.
void apply_settings(int64_t program_start_ns);

}  // namespace hkc::history
