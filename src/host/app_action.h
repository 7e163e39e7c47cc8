// Doing what the kernel would have done with a signal, from inside hkc's own handler for it.
#pragma once

#include "src/host/stopped/process/signals.h"

namespace hkc::host {

void run_app_handler(const KernelAction& action, siginfo_t& info, ucontext_t& context);
// Returns if that action is to do nothing.
void take_default_action(int number);
// From one of hkc's threads, which would get the signal again if it were sent to the whole process. Picks a
// thread that has it unblocked, or else `waiter` if that is alive, or else the first.
void queue_for_app_thread(const siginfo_t& info, pid_t waiter);

}  // namespace hkc::host
