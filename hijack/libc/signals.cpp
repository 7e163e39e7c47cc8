// Keeps the signals that hkc has claimed from the app's handlers and waits.
#include "src/host/stopped/process/signals.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include "hijack/libc/next.h"
#include "hijack/libc/retry.h"
#include "src/host/claimed_signals.h"
#include "src/host/stopped/process/brief_step.h"
#include "src/ids/handlers.h"
#include "src/ids/ids.h"
#include "src/sys/signals.h"

namespace hkc::hijack {
namespace {

using Handler = void (*)(int);
using SetHandler = Handler(int, Handler);
using Mask = const sigset_t*;

constinit Next<int(int, const struct sigaction*, struct sigaction*)> next_sigaction("sigaction");
constinit Next<SetHandler> next_signal("signal");
constinit Next<SetHandler> next_sysv_signal("__sysv_signal");
constinit Next<int(Mask, siginfo_t*, const timespec*)> next_sigtimedwait("sigtimedwait");
constinit Next<int(int, Mask, int)> next_signalfd("signalfd");
constinit Next<int(Mask)> next_sigsuspend("sigsuspend");
constinit Next<int()> next_pause("pause");

void note_action(int number, const struct sigaction* action) {
  if (action != nullptr && action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN)
    host::note_app_handler(number);
}

Handler set_handler(Next<SetHandler>& next, int number, Handler handler, int flags) {
  struct sigaction action = {};
  action.sa_handler = handler;
  action.sa_flags = flags;
  note_action(number, &action);
  if (handler == SIG_ERR || !host::swap_app_action(number, &action, &action)) {
    action.sa_handler = next(number, handler);
    if (ids::is_wrapper(action.sa_sigaction)) action.sa_sigaction = ids::wrapped_handler(number);
  }
  return action.sa_handler;
}

int set_unclaimed_action(int number, const struct sigaction* action, struct sigaction* old) {
  host::begin_brief_step();
  const ids::InfoHandler was_wrapped = ids::wrapped_handler(number);
  struct sigaction wrapping;
  if (action != nullptr && (action->sa_flags & SA_SIGINFO) != 0) {
    wrapping = *action;
    wrapping.sa_sigaction = ids::wrap_handler(number, action->sa_sigaction);
    action = &wrapping;
  }
  const int result = next_sigaction(number, action, old);
  if (result == 0 && old != nullptr && ids::is_wrapper(old->sa_sigaction)) old->sa_sigaction = was_wrapped;
  host::end_brief_step();
  return result;
}

}  // namespace

HKC_EXPORT int sigaction(int number, const struct sigaction* action, struct sigaction* old) noexcept {
  note_action(number, action);
  return host::swap_app_action(number, action, old) ? 0 : set_unclaimed_action(number, action, old);
}

HKC_EXPORT Handler signal(int number, Handler handler) noexcept {
  return set_handler(next_signal, number, handler, SA_RESTART);
}

// What signal() is in strict ISO C.
HKC_EXPORT Handler __sysv_signal(int number, Handler handler) noexcept {
  return set_handler(next_sysv_signal, number, handler, SA_RESETHAND | SA_NODEFER);
}

HKC_EXPORT int sigtimedwait(Mask set, siginfo_t* info, const timespec* timeout) {
  if (set != nullptr) host::note_waiter(*set);
  Countdown countdown(timeout);
  for (siginfo_t taken;;) {
    // A restart may come just as the call returns. One that comes while it waits has it made again.
    const ids::Numbering* numbering = nullptr;
    const int number = retry([&] {
      numbering = &ids::numbering();
      return next_sigtimedwait(set, &taken, countdown.left());
    });
    if (number > 0 && host::take_request(taken)) continue;
    if (number > 0 && info) ids::show_sender(*info = taken, *numbering);
    return number;
  }
}

HKC_EXPORT int sigwaitinfo(Mask set, siginfo_t* info) { return sigtimedwait(set, info, nullptr); }

HKC_EXPORT int sigwait(Mask set, int* number) {
  int result = 0;
  do {
    result = sigwaitinfo(set, nullptr);
  } while (result < 0 && errno == EINTR);
  if (result < 0) return errno;
  *number = result;
  return 0;
}

HKC_EXPORT int signalfd(int fd, Mask set, int flags) noexcept {
  sigset_t apps = *set;
  for (int number = 1; number <= sys::kLastSignal; ++number) {
    if (sigismember(&apps, number) == 1 && host::is_served_here(number)) sigdelset(&apps, number);
  }
  return next_signalfd(fd, &apps, flags);
}

HKC_EXPORT int sigsuspend(Mask mask) {
  return retry([&] { return next_sigsuspend(mask); });
}

HKC_EXPORT int pause() {
  return retry([&] { return next_pause(); });
}

}  // namespace hkc::hijack
