// The process group and the terminal of a restarted job. docs/internals/ids.md has the rules.
#pragma once

#include "src/image/manifest.h"

namespace hkc::restore {

// In the process that becomes the root, before it forks any other.
void lead_again(image::Leadership leadership);

// Whether hkc-restart's group has the controlling terminal. Only then may a group of the job's take it.
bool is_in_foreground();
// Takes the terminal from a group that has ended, for the script that started hkc-restart. SIGTTOU must be
// blocked.
void take_terminal_back();

}  // namespace hkc::restore
