#include "src/host/stopped/process/invitation.h"

#include <bit>

#include "src/host/stopped/process/signals.h"
#include "src/sys/syscall.h"

namespace hkc::host {
namespace {

// Plus the stop signal.
constexpr int kInvites = kStopMark + 1;

// It seems to come from a timer, for the reason that ask_to_stop() gives.
siginfo_t signal_with(const Invitation& invitation) {
  siginfo_t info = {};
  info.si_signo = kStopSignal;
  info.si_code = SI_TIMER;
  info.si_timerid = static_cast<int>(invitation.address);
  info.si_overrun = static_cast<int>(invitation.address >> 32U);
  info.si_value.sival_int = kInvites + invitation.stop_signal;
  return info;
}

}  // namespace

long invite(pid_t pid, const Invitation& invitation) {
  const siginfo_t info = signal_with(invitation);
  return sys::call(SYS_rt_sigqueueinfo, pid, kStopSignal, &info);
}

void invite_this_thread(const Invitation& invitation) {
  const siginfo_t info = signal_with(invitation);
  sys::call(SYS_rt_tgsigqueueinfo, sys::own_pid(), sys::own_tid(), kStopSignal, &info);
}

std::optional<Invitation> invitation_in(const siginfo_t& info) {
  const int mark = info.si_value.sival_int;
  if (info.si_code != SI_TIMER || mark < kInvites || mark > kInvites + SIGTTOU) return std::nullopt;
  return Invitation{
      uint64_t{std::bit_cast<uint32_t>(info.si_overrun)} << 32U | std::bit_cast<uint32_t>(info.si_timerid),
      mark - kInvites};
}

// A stop signal clears a pending SIGCONT, so one that is there afterwards shows that the process did stop. In
// an orphaned group only SIGSTOP works.
void stop_process(int number) {
  if (number != SIGSTOP) {
    const KernelAction apps = action_of(number);
    set_action(number, {});
    sys::call(SYS_tgkill, sys::own_pid(), sys::own_tid(), number);
    sys::set_signal_mask(sys::set_signal_mask(~sys::signal_bit(number)));
    set_action(number, apps);
    if ((sys::pending_signals() & sys::signal_bit(SIGCONT)) != 0) return;
  }
  sys::call(SYS_kill, sys::own_pid(), SIGSTOP);
}

}  // namespace hkc::host
