// The signals by which a checkpoint is asked for. hkc takes them from the app, which must not notice.
//
// Every process of a job claims them. What comes from inside the job gets the app's own action. What comes
// from outside is a request: the root serves it, and any other process passes it on to the root
// (passing_on.h). "Signals" in docs/reference/processes.md has the whole table.
#pragma once

#include <csignal>

#include "src/host/stopped/common/job_notes.h"

namespace hkc::host {

// For the root. Takes `number` from the app: from now on a request calls `handler`, in signal context, on any
// thread, whatever the app installs, blocks or waits for, and interrupts none of the app's calls. At least
// one thread of hkc must leave the signal unblocked.
void claim_signal(int number, void (*handler)(int number));
// Gives `number` back, as when a restart names another signal.
void release_signal(int number);
// Gives all back for good. A request for a checkpoint is then ignored, where it would kill.
void give_up_claims();
// For the root, when it starts: the settings that its descendants are to follow.
void publish_job_settings(const JobSettings& settings);
// For any other process that starts by exec. One that is forked follows by itself, and so does one that is
// restarted.
void follow_job_settings();
const JobSettings& job_settings();

// For the root. The program gets the signal as it would have without hkc, default action included, and so
// does each process that had passed it on. If only other processes were sent it, only they get it.
void give_to_the_program(int number);
// For the root's thread, now and then: warns, once, if any process has a handler for the checkpoint signal.
void warn_of_handlers();

// For the hooks: sigaction(). False if the signal is not claimed, and the call is to be made.
bool swap_app_action(int number, const struct sigaction* action, struct sigaction* old);
// For the hooks: this thread is about to wait for `signals`.
void note_waiter(const sigset_t& signals);
// For the hooks: if the signal that a sigwait() took is a request, serves it and returns true. Otherwise
// `info` becomes what the app is to see.
bool take_request(siginfo_t& info);
// Whether a thread of hkc's takes this signal when the app has it blocked.
bool is_served_here(int number);
// For the hooks: exec keeps a signal ignored, but only if it really is. These two go around the call.
void ignore_what_the_app_ignores();
void claim_again();

}  // namespace hkc::host
