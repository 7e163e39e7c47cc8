// The signals by which a checkpoint is asked for. hkc takes them from the app, which must not notice.
#pragma once

#include <csignal>

namespace hkc::host {

// Takes `number` from the app: from now on it calls `handler`, in signal context, on any thread, whatever the
// app installs, blocks or waits for, and interrupts none of the app's calls. The app's own handler sees only
// what the app sends to itself. At least one thread of hkc must leave the signal unblocked. A forked child
// gets the app's own disposition back, and has claimed nothing.
void claim_signal(int number, void (*handler)(int number));
// Gives `number` back, as when a restart names another signal.
void release_signal(int number);

// For the hooks: sigaction() on a claimed signal.
void swap_app_action(int number, const struct sigaction* action, struct sigaction* old);
// For the hooks: if the signal that a sigwait() took is a request to hkc, passes it on and returns true.
bool take_request(const siginfo_t& info);

}  // namespace hkc::host
