#include "src/host/stopped/process/invitation.h"

#include <bit>

#include "src/host/stopped/process/signals.h"
#include "src/sys/syscall.h"

namespace hkc::host {
namespace {

constexpr int kInvitesRunning = kStopMark + 1;
constexpr int kInvitesStopped = kStopMark + 2;

}  // namespace

// It seems to come from a timer, for the reason that ask_to_stop() gives.
long invite(pid_t pid, const Invitation& invitation) {
  siginfo_t info = {};
  info.si_signo = kStopSignal;
  info.si_code = SI_TIMER;
  info.si_timerid = static_cast<int>(invitation.address);
  info.si_overrun = static_cast<int>(invitation.address >> 32U);
  info.si_value.sival_int = invitation.was_stopped ? kInvitesStopped : kInvitesRunning;
  return sys::call(SYS_rt_sigqueueinfo, pid, kStopSignal, &info);
}

std::optional<Invitation> invitation_in(const siginfo_t& info) {
  const int mark = info.si_value.sival_int;
  if (info.si_code != SI_TIMER || (mark != kInvitesRunning && mark != kInvitesStopped)) return std::nullopt;
  return Invitation{
      uint64_t{std::bit_cast<uint32_t>(info.si_overrun)} << 32U | std::bit_cast<uint32_t>(info.si_timerid),
      mark == kInvitesStopped};
}

}  // namespace hkc::host
