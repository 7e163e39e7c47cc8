// The ids of processes, threads, groups and sessions, as a job sees them.
#pragma once

#include <sys/types.h>

namespace hkc::ids {

// Images record ids as the job sees them. hkc's own code works with the kernel's.
pid_t as_seen(pid_t real);

}  // namespace hkc::ids
