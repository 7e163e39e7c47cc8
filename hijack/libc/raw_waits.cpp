// The waits of waits.cpp, signals.cpp and clocks.cpp as they are made through syscall(), and a few rare ones.
#include <csignal>

#include "hijack/libc/hook.h"
#include "hijack/libc/ids/calls.h"
#include "hijack/libc/retry.h"
#include "src/host/claimed_signals.h"

namespace hkc::hijack {
namespace {

// In these shapes, T is a relative timeout, and M one in milliseconds. The kernel counts those of select and
// ppoll down in place.

constexpr long kEpollPwait2 = 441;

long repeats(Call& call) {
  Countdown time(call.get<const timespec*>('T'));
  MillisecondCountdown milliseconds(call.get<int>('M', -1));
  return retry([&] {
    if (call.has('T')) call.set('T', time.left());
    if (call.has('M')) call.set('M', milliseconds.left());
    return static_cast<int>(call());
  });
}

long sleeps_on_clock(Call& call) {
  const clockid_t clock = real_clock(call.argument<clockid_t>(0));
  call.set_argument(0, clock);
  if ((call.get<int>('o') & TIMER_ABSTIME) == 0) return repeats(call);
  return host::KernelDeadline::use(clock, call.get<const timespec*>('T'), [&](const timespec* end) {
    call.set('T', end);
    return retry([&] { return call(); });
  });
}

long waits_for_signal(Call& call) {
  auto* const info = call.get<siginfo_t*>('b');
  Countdown time(call.get<const timespec*>('T'));
  for (siginfo_t taken;;) {
    call.set('b', &taken);
    const long number = retry([&] { return call.set('T', time.left()), call(); });
    if (number > 0 && call.is_apps() && host::take_request(taken)) continue;
    if (number > 0 && call.is_apps()) ids::show_sender(taken);
    if (number > 0 && info != nullptr) *info = taken;
    return number;
  }
}

}  // namespace

HKC_SYSTEM_CALL(nanosleep, SYS_nanosleep, "T", repeats)
HKC_SYSTEM_CALL(clock_nanosleep, SYS_clock_nanosleep, "-oT", sleeps_on_clock)
HKC_SYSTEM_CALL(poll, SYS_poll, "--M", repeats)
HKC_SYSTEM_CALL(ppoll, SYS_ppoll, "", repeats)
HKC_SYSTEM_CALL(select, SYS_select, "", repeats)
HKC_SYSTEM_CALL(pselect6, SYS_pselect6, "", repeats)
HKC_SYSTEM_CALL(epoll_wait, SYS_epoll_wait, "---M", repeats)
HKC_SYSTEM_CALL(epoll_pwait, SYS_epoll_pwait, "---M", repeats)
HKC_SYSTEM_CALL(epoll_pwait2, kEpollPwait2, "---T", repeats)
HKC_SYSTEM_CALL(pause, SYS_pause, "", repeats)
HKC_SYSTEM_CALL(rt_sigsuspend, SYS_rt_sigsuspend, "", repeats)
HKC_SYSTEM_CALL(rt_sigtimedwait, SYS_rt_sigtimedwait, "-bT", waits_for_signal)
HKC_FUNCTION(aio_suspend, "--T", repeats)
HKC_FUNCTION(tcdrain, "", repeats)
HKC_ALIAS(aio_suspend64, aio_suspend)

}  // namespace hkc::hijack
