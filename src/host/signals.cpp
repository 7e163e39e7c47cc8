#include "src/host/signals.h"

#include <pthread.h>

#include <cerrno>
#include <cstring>

#include "src/host/context.h"
#include "src/host/interruption.h"
#include "src/host/own_threads.h"
#include "src/host/process.h"
#include "src/sys/fd_turns.h"
#include "src/sys/signals.h"
#include "src/sys/syscall.h"

namespace hkc::host {
namespace {

constexpr unsigned long kHasRestorer = 0x04000000;

struct Claim {
  void (*handler)(int) = nullptr;
  struct sigaction app = {};  // What the app believes is installed.
};

constinit Claim claims[sys::kLastSignal + 1];
std::atomic<sys::SignalSet> claimed;
std::atomic<pid_t> claimant;  // A vfork child shares this memory, but not the actions.

sys::SignalSet to_kernel(const sigset_t& set) {
  sys::SignalSet result = 0;
  std::memcpy(&result, &set, sizeof result);
  return result;
}

KernelAction to_kernel(const struct sigaction& action) {
  return {action.sa_sigaction, static_cast<unsigned>(action.sa_flags) | kHasRestorer, hkc_return_from_signal,
          to_kernel(action.sa_mask)};
}

bool sent_by_this_process(const siginfo_t& info) {
  const bool has_sender = info.si_code == SI_USER || info.si_code == SI_TKILL || info.si_code == SI_QUEUE;
  return has_sender ? info.si_pid == sys::own_pid() : info.si_code == SI_TIMER;
}

void call_app_handler(int number, siginfo_t* info, ucontext_t* context) {
  const KernelAction action = to_kernel(claims[number].app);
  if (action.flags & SA_RESETHAND) claims[number].app.sa_handler = SIG_DFL;
  sys::set_signal_mask(mask_of(*context) | action.mask |
                       (action.flags & SA_NODEFER ? 0 : sys::signal_bit(number)));
  action.handler(number, info, context);
}

void on_claimed_signal(int number, siginfo_t* info, void* untyped) {
  auto* context = static_cast<ucontext_t*>(untyped);
  const KernelAction app = to_kernel(claims[number].app);
  if (!(claimed_signals() & sys::signal_bit(number))) {
    set_action(number, app);
    sys::call(SYS_rt_tgsigqueueinfo, sys::own_pid(), sys::own_tid(), number, info);
  } else if (app.has_handler() && sent_by_this_process(*info)) {
    // It reaches a thread of ours when the app has it blocked, and must then wait until the app is ready.
    sys::on_own_thread ? static_cast<void>(sys::call(SYS_tgkill, sys::own_pid(), sys::own_pid(), number))
                       : call_app_handler(number, info, context);
  } else {
    const int saved_errno = errno;
    const uintptr_t earlier = interrupted_at;  // The handler may call a hook.
    claims[number].handler(number);
    interrupted_at = earlier;
    errno = saved_errno;
    if (returns_from_system_call(*context)) note_interruption(*context);
  }
}

void release_all_in_child() {
  for (int number = 1; number <= sys::kLastSignal; ++number) release_signal(number);
}

}  // namespace

KernelAction action_of(int number) {
  KernelAction action;
  sys::call(SYS_rt_sigaction, number, 0, &action, sizeof(sys::SignalSet));
  return action;
}

void set_action(int number, const KernelAction& action) {
  sys::call(SYS_rt_sigaction, number, &action, 0, sizeof(sys::SignalSet));
}

void install_own_handler(int number, SignalHandler handler) {
  set_action(number,
             {handler, SA_SIGINFO | SA_RESTART | kHasRestorer, hkc_return_from_signal, sys::kAllSignals});
}

sys::SignalSet mask_of(const ucontext_t& context) { return to_kernel(context.uc_sigmask); }

void claim_signal(int number, void (*handler)(int)) {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, release_all_in_child);
  Claim& claim = claims[number];
  claim.handler = handler;
  claimant = sys::own_pid();
  if (claimed & sys::signal_bit(number)) return;
  const KernelAction old = action_of(number);
  claim.app = {};
  claim.app.sa_sigaction = old.handler;
  claim.app.sa_flags = old.flags;
  std::memcpy(&claim.app.sa_mask, &old.mask, sizeof old.mask);
  claimed |= sys::signal_bit(number);
  install_own_handler(number, on_claimed_signal);
}

void release_signal(int number) {
  if (claimed.fetch_and(~sys::signal_bit(number)) & sys::signal_bit(number))
    set_action(number, to_kernel(claims[number].app));
}

sys::SignalSet claimed_signals() { return claimed && claimant == sys::own_pid() ? claimed.load() : 0; }

void swap_app_action(int number, const struct sigaction* action, struct sigaction* old) {
  const struct sigaction previous = claims[number].app;
  if (action) claims[number].app = *action;
  if (old) *old = previous;
}

bool take_request(const siginfo_t& info) {
  if (!(claimed_signals() & sys::signal_bit(info.si_signo)) || sent_by_this_process(info)) return false;
  claims[info.si_signo].handler(info.si_signo);
  return true;
}

void SavedActions::capture() {
  for (int number = 1; number <= sys::kLastSignal; ++number) actions_[number] = action_of(number);
}

void SavedActions::restore() const {
  claimant = sys::own_pid();
  for (int number = 1; number <= sys::kLastSignal; ++number) {
    // Left as hkc-restart has it, so that nohup works on that too.
    if (number == SIGHUP && !actions_[number].handler) continue;
    set_action(number, actions_[number]);
  }
}

}  // namespace hkc::host
