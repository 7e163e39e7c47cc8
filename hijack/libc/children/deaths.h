// Tells `hkc run --resume` of children that have died of a signal (src/jobs/death_log.h). The notes are safe
// in a signal handler, and all pids are as the job sees them.
#pragma once

#include <sys/types.h>

namespace hkc::hijack {

// At start-up, before the program can change its environment.
void find_death_log();

void note_death(pid_t child, int signal);
// Before a call like kill(target, signal). 0 stands for a target that is not known.
void note_signal(pid_t target, int signal);

}  // namespace hkc::hijack
