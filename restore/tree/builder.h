// Makes the processes of a job again, from the one that becomes its root.
//
// That process opens the job's whole table of descriptors, so that every other inherits it. Then each process
// loads its memory and forks its children, one at a time, in the order of host::tree::plan_births(). A child
// takes the pages that it shared with its parent out of what the parent has loaded, and so shares them again.
#pragma once

#include "restore/channel.h"
#include "restore/image/checked_image.h"

namespace hkc::restore {

// Once the files have been undone. All signals are blocked. A failure is reported to hkc-restart.
[[noreturn]] void become_job(CheckedImage& checked, Channel& channel, uint32_t hand_over_flags);

}  // namespace hkc::restore
