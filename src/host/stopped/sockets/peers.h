// The pid that SO_PEERCRED gives for a unix connection. A restart makes all connections in the job's root, so
// the kernel names that.
#pragma once

#include <sys/types.h>

#include "src/host/stopped/descriptors/late_steps.h"

namespace hkc::host::files {

// In each process that holds the connection.
void note_peer(int fd, LateSteps& late);
// Before those late steps.
void forget_peers();

// For the hook: the id that the job is to see, where the kernel has said `real`. Safe in a signal handler.
pid_t seen_peer(int fd, pid_t real);

}  // namespace hkc::host::files
