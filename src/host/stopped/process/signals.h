// Signal actions: hkc's own, and the app's. Everything here is safe in a signal handler.
#pragma once

#include <ucontext.h>

#include <csignal>

#include "src/sys/signals.h"

namespace hkc::host {

// glibc keeps this signal for setuid(). It never lets a thread block it or wait for it, not even its own
// helper threads, so it reaches every thread with no hook on masks.
inline constexpr int kStopSignal = 33;
// The value that tells hkc's use of it from glibc's.
inline constexpr int kStopMark = 0x686b63;
long ask_to_stop(pid_t tid);

using SignalHandler = void (*)(int, siginfo_t*, void*);

// The kernel's struct sigaction.
struct KernelAction {
  SignalHandler handler = nullptr;
  unsigned long flags = 0;
  void (*restorer)() = nullptr;
  sys::SignalSet mask = 0;

  // Neither the default nor ignored.
  bool has_handler() const { return reinterpret_cast<uintptr_t>(handler) > 1; }
  bool is_ignored() const { return reinterpret_cast<uintptr_t>(handler) == 1; }
};

KernelAction to_kernel_action(const struct sigaction& action);
struct sigaction to_libc_action(const KernelAction& action);
KernelAction action_of(int number);
void set_action(int number, const KernelAction& action);
// The same for an action of the app's, whose handler must get ids as the job sees them.
void set_apps_action(int number, KernelAction action);
// `handler` runs with every signal blocked, and the calls that the kernel can restart are restarted.
void install_own_handler(int number, SignalHandler handler, unsigned long more_flags = 0);

sys::SignalSet mask_of(const ucontext_t& context);

// Those of claim_signal(). None in a child that has not adopted them, such as one of vfork.
sys::SignalSet claimed_signals();
// The same, but in such a child too.
sys::SignalSet inherited_claims();
void adopt_claims();
// Returns whether it was claimed before.
bool set_claimed(int number, bool is_claimed);

// `step` follows SavedActions::restore(), and must keep the rules for stopped threads.
void on_actions_restored(void (*step)());

class SavedActions {
 public:
  void capture();
  void restore() const;

 private:
  KernelAction actions_[sys::kLastSignal + 1];
};

}  // namespace hkc::host
