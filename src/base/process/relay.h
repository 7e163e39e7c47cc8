// For a parent that stands in for its child: signals go down, and the way it ended comes up. The caller keeps
// every signal blocked, and takes them itself.
#pragma once

#include <csignal>

namespace hkc {

// Gives `child` a signal that this process took with this si_code and si_value, unless it has had it too. If
// the signal stops a job, this process stops as well.
void relay_signal(pid_t child, int number, int code, sigval value);

// Exits, or dies of a signal, as a child with this status did.
[[noreturn]] void end_like(int wait_status);

}  // namespace hkc
