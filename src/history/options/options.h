// Gives the recorder its options. This is ordinary code.
#pragma once

#include <string>

#include "src/base/settings/types.h"

namespace hkc::history {

// The defaults, as this process's environment and working directory make them, and then the user's changes.
std::string places_for(const Settings& settings);

// Calls set_options() with the current settings. Do so before an epoch is begun.
void apply_settings();

}  // namespace hkc::history
