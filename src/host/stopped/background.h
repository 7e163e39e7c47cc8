// The copy-on-write clone that writes an image while the app runs on.
#pragma once

#include <sys/types.h>

#include <span>

namespace hkc::host {

// Like fork(), but the app sees nothing of it: no atfork handlers, no SIGCHLD, nothing for wait(). The clone
// has only the descriptors in `keep`. Returns 0 in the clone, or its pid, or minus an error
// number.
pid_t clone_writer(std::span<const int> keep);

}  // namespace hkc::host
