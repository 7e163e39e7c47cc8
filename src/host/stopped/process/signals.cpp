#include "src/host/stopped/process/signals.h"

#include <atomic>
#include <cstring>

#include "src/host/stopped/process/context.h"
#include "src/ids/handlers.h"
#include "src/sys/signals.h"
#include "src/sys/syscall.h"

namespace hkc::host {
namespace {

constexpr unsigned long kHasRestorer = 0x04000000;

std::atomic<sys::SignalSet> claimed;
std::atomic<pid_t> claimant;  // A vfork child shares this memory, but not the actions.
void (*after_restore)() = nullptr;

sys::SignalSet to_kernel(const sigset_t& set) {
  sys::SignalSet result = 0;
  std::memcpy(&result, &set, sizeof result);
  return result;
}

}  // namespace

KernelAction to_kernel_action(const struct sigaction& action) {
  return {action.sa_sigaction, static_cast<unsigned>(action.sa_flags) | kHasRestorer, hkc_return_from_signal,
          to_kernel(action.sa_mask)};
}

struct sigaction to_libc_action(const KernelAction& action) {
  struct sigaction result = {};
  result.sa_sigaction = action.handler;
  result.sa_flags = static_cast<int>(action.flags);
  result.sa_restorer = action.restorer;
  std::memcpy(&result.sa_mask, &action.mask, sizeof action.mask);
  return result;
}

KernelAction action_of(int number) {
  KernelAction action;
  sys::call(SYS_rt_sigaction, number, 0, &action, sizeof(sys::SignalSet));
  return action;
}

void set_action(int number, const KernelAction& action) {
  sys::call(SYS_rt_sigaction, number, &action, 0, sizeof(sys::SignalSet));
}

void set_apps_action(int number, KernelAction action) {
  if (action.flags & SA_SIGINFO) action.handler = ids::wrap_handler(number, action.handler);
  set_action(number, action);
}

void install_own_handler(int number, SignalHandler handler, unsigned long more_flags) {
  set_action(number, {handler, SA_SIGINFO | SA_RESTART | kHasRestorer | more_flags, hkc_return_from_signal,
                      sys::kAllSignals});
}

sys::SignalSet mask_of(const ucontext_t& context) { return to_kernel(context.uc_sigmask); }

sys::SignalSet claimed_signals() { return claimed && claimant == sys::own_pid() ? claimed.load() : 0; }

sys::SignalSet inherited_claims() { return claimed; }

void adopt_claims() { claimant = sys::own_pid(); }

void on_actions_restored(void (*step)()) { after_restore = step; }

bool set_claimed(int number, bool is_claimed) {
  const sys::SignalSet bit = sys::signal_bit(number);
  if (is_claimed) claimant = sys::own_pid();
  return ((is_claimed ? claimed.fetch_or(bit) : claimed.fetch_and(~bit)) & bit) != 0;
}

void SavedActions::capture() {
  for (int number = 1; number <= sys::kLastSignal; ++number) actions_[number] = action_of(number);
}

void SavedActions::restore() const {
  claimant = sys::own_pid();
  for (int number = 1; number <= sys::kLastSignal; ++number) {
    // Left as hkc-restart has it, so that nohup works on that too.
    if (number == SIGHUP && !actions_[number].handler) continue;
    (claimed & sys::signal_bit(number)) != 0 ? set_action(number, actions_[number])
                                             : set_apps_action(number, actions_[number]);
  }
  if (after_restore != nullptr) after_restore();
}

// exec drops a pending signal that seems to come from a timer. Any other would kill the new program.
long ask_to_stop(pid_t tid) {
  siginfo_t info = {};
  info.si_signo = kStopSignal;
  info.si_code = SI_TIMER;
  info.si_value.sival_int = kStopMark;
  return sys::call(SYS_rt_tgsigqueueinfo, sys::own_pid(), tid, kStopSignal, &info);
}

}  // namespace hkc::host
