// Keeps a job with virtual ids from acting on processes outside it, as a pid namespace would. An id that the
// job has kept from before a restart, such as that of a child that had ended, may now be anybody's.
#pragma once

#include <sys/types.h>

namespace hkc::ids {

// Whether a process or thread with this real id exists, and does not belong to the job. A number below -1 is
// minus a group's id; the caller's own group is never a stranger.
bool is_stranger(pid_t real);

// If the root led the group that a target of kill() names, and hkc-restart's stands for that now, this
// signals the job's processes in it and no others. Otherwise it returns false.
bool signal_roots_old_group(pid_t seen_target, int signal);

}  // namespace hkc::ids
