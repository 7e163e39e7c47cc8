// For the hooks in other files whose calls also do what registrations.cpp follows.
#pragma once

#include <sys/resource.h>

#include <optional>

#include "hijack/libc/hook.h"

namespace hkc::hijack {

// The result of a call on the caller's own limits. Nothing unless it concerns the one that holds the job's
// mark.
std::optional<long> swap_lock_limit(const Call& call, int resource, const rlimit* wanted, rlimit* old);

// Makes a call in which glibc may start a thread. With its first, it takes the stop signal for itself.
long may_start_helper_thread(Call& call);

}  // namespace hkc::hijack
