// Waits that the kernel ends with EINTR after any signal handler, whatever SA_RESTART says.
#undef _FORTIFY_SOURCE
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>

#include "hijack/libc/next.h"
#include "hijack/libc/retry.h"

extern "C" [[noreturn]] void __chk_fail();

namespace hkc::hijack {
namespace {

using Time = const timespec*;
using Mask = const sigset_t*;

constinit Next<int(pollfd*, nfds_t, int)> next_poll("poll");
constinit Next<int(pollfd*, nfds_t, Time, Mask)> next_ppoll("ppoll");
constinit Next<int(int, fd_set*, fd_set*, fd_set*, timeval*)> next_select("select");
constinit Next<int(int, fd_set*, fd_set*, fd_set*, Time, Mask)> next_pselect("pselect");
constinit Next<int(int, epoll_event*, int, int)> next_epoll_wait("epoll_wait");
constinit Next<int(int, epoll_event*, int, int, Mask)> next_epoll_pwait("epoll_pwait");
constinit Next<int(int, epoll_event*, int, Time, Mask)> next_epoll_pwait2("epoll_pwait2");

}  // namespace

HKC_EXPORT int poll(pollfd* fds, nfds_t count, int timeout) {
  MillisecondCountdown countdown(timeout);
  return retry([&] { return next_poll(fds, count, countdown.left()); });
}

HKC_EXPORT int ppoll(pollfd* fds, nfds_t count, Time timeout, Mask mask) {
  Countdown countdown(timeout);
  return retry([&] { return next_ppoll(fds, count, countdown.left(), mask); });
}

// What _FORTIFY_SOURCE makes of those two.
HKC_EXPORT int __poll_chk(pollfd* fds, nfds_t count, int timeout, size_t room) {
  if (room / sizeof *fds < count) __chk_fail();
  return poll(fds, count, timeout);
}

HKC_EXPORT int __ppoll_chk(pollfd* fds, nfds_t count, Time timeout, Mask mask, size_t room) {
  if (room / sizeof *fds < count) __chk_fail();
  return ppoll(fds, count, timeout, mask);
}

// The kernel counts this timeout down in place, and leaves the sets alone when it is interrupted.
HKC_EXPORT int select(int count, fd_set* read, fd_set* write, fd_set* except, timeval* timeout) {
  return retry([&] { return next_select(count, read, write, except, timeout); });
}

HKC_EXPORT int pselect(int count, fd_set* read, fd_set* write, fd_set* except, Time timeout, Mask mask) {
  Countdown countdown(timeout);
  return retry([&] { return next_pselect(count, read, write, except, countdown.left(), mask); });
}

HKC_EXPORT int epoll_wait(int set, epoll_event* events, int count, int timeout) {
  MillisecondCountdown countdown(timeout);
  return retry([&] { return next_epoll_wait(set, events, count, countdown.left()); });
}

HKC_EXPORT int epoll_pwait(int set, epoll_event* events, int count, int timeout, Mask mask) {
  MillisecondCountdown countdown(timeout);
  return retry([&] { return next_epoll_pwait(set, events, count, countdown.left(), mask); });
}

HKC_EXPORT int epoll_pwait2(int set, epoll_event* events, int count, Time timeout, Mask mask) {
  Countdown countdown(timeout);
  return retry([&] { return next_epoll_pwait2(set, events, count, countdown.left(), mask); });
}

}  // namespace hkc::hijack
