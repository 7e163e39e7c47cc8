#include "src/host/claimed_signals.h"

#include <pthread.h>

#include <cerrno>
#include <cstring>

#include "src/host/stopped/process/interruption.h"
#include "src/host/stopped/process/signals.h"
#include "src/sys/fd_turns.h"
#include "src/sys/signals.h"
#include "src/sys/syscall.h"

namespace hkc::host {
namespace {

struct Claim {
  void (*handler)(int) = nullptr;
  struct sigaction app = {};  // What the app believes is installed.
};

constinit Claim claims[sys::kLastSignal + 1];

bool sent_by_this_process(const siginfo_t& info) {
  const bool has_sender = info.si_code == SI_USER || info.si_code == SI_TKILL || info.si_code == SI_QUEUE;
  return has_sender ? info.si_pid == sys::own_pid() : info.si_code == SI_TIMER;
}

void call_app_handler(int number, siginfo_t* info, ucontext_t* context) {
  const KernelAction action = to_kernel_action(claims[number].app);
  if (action.flags & SA_RESETHAND) claims[number].app.sa_handler = SIG_DFL;
  sys::set_signal_mask(mask_of(*context) | action.mask |
                       (action.flags & SA_NODEFER ? 0 : sys::signal_bit(number)));
  action.handler(number, info, context);
}

void on_claimed_signal(int number, siginfo_t* info, void* untyped) {
  auto* context = static_cast<ucontext_t*>(untyped);
  const KernelAction app = to_kernel_action(claims[number].app);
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

void claim_signal(int number, void (*handler)(int)) {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, release_all_in_child);
  Claim& claim = claims[number];
  claim.handler = handler;
  const KernelAction old = action_of(number);
  if (old.handler != on_claimed_signal) {
    claim.app = {};
    claim.app.sa_sigaction = old.handler;
    claim.app.sa_flags = old.flags;
    std::memcpy(&claim.app.sa_mask, &old.mask, sizeof old.mask);
  }
  set_claimed(number, true);
  install_own_handler(number, on_claimed_signal);
}

void release_signal(int number) {
  if (set_claimed(number, false)) set_action(number, to_kernel_action(claims[number].app));
}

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

}  // namespace hkc::host
