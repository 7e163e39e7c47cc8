// The HKC_* settings. One table gives their parser, the flags of `hkc run` and the manual.
//
// A process's settings are an immutable snapshot. A restart publishes a new snapshot while the program's
// threads already run, and leaves the old one in place for whoever is still reading it.
#pragma once

#include <string>
#include <vector>

#include "src/base/error.h"
#include "src/base/settings/types.h"

namespace hkc {

// The current snapshot, which never changes and is never freed. The first is read from the environment at
// first use; a bad value ends the process with status 125. Keep the reference to read values that belong
// together, but not beyond one task, or it would miss what a restart has changed.
const Settings& settings();

// The exit status of hkc's own failures, and of an app that stopped once its image was safe.
inline constexpr int kExitFailure = 125;
inline constexpr int kExitCheckpointed = 75;

// Entries of the form NAME=VALUE.
using Assignments = std::vector<std::string>;

// The HKC_* entries of this process's environment.
Assignments setting_variables();

// `base` with `assignments` applied. An empty value changes nothing, and neither does an unknown name.
Result<Settings> apply_settings(Settings base, const Assignments& assignments);

// The built-in defaults, then the site's file, then `assignments`.
Result<Settings> load_settings(const Assignments& assignments);

void warn_of_unknown_settings(const Assignments& assignments);

// Publishes a new snapshot. Other threads may be reading the settings, but only one may replace them.
void replace_settings(const Settings& replacement);

}  // namespace hkc
