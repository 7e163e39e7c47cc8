// How a process with no thread of hkc's is called to a checkpoint of its job: by the stop signal, with an
// address in its details.
#pragma once

#include <ucontext.h>

#include <csignal>
#include <cstdint>
#include <optional>

namespace hkc::host {

struct Invitation {
  uint64_t address = 0;  // Of the collector.
  int stop_signal = 0;   // If the collector has continued the process, which is to stop again afterwards.
};

// The process must catch the stop signal, which would otherwise kill it. Returns 0, or minus an error number.
long invite(pid_t pid, const Invitation& invitation);
void invite_this_thread(const Invitation& invitation);
// Nothing if the signal is something else.
std::optional<Invitation> invitation_in(const siginfo_t& info);

// Stops the calling process as that signal would by default. All signals must be blocked.
void stop_process(int number);

// Runs in the signal handler of whichever thread took the invitation.
using InvitationHandler = void (*)(const Invitation&, const ucontext_t&);

}  // namespace hkc::host
