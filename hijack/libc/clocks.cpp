// Sleeps, the monotonic clocks, and calls that take an absolute time on one.
#undef _FORTIFY_SOURCE
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <utility>

#include "hijack/libc/condition_clock.h"
#include "hijack/libc/ids/calls.h"
#include "hijack/libc/ids/locks.h"
#include "hijack/libc/next.h"
#include "hijack/libc/retry.h"
#include "src/sys/proc.h"
#include "src/sys/syscall.h"
#include "src/sys/text.h"
#include "src/sys/time.h"

namespace hkc::hijack {
namespace {

using host::KernelDeadline;
using Time = const timespec*;

constinit Next<int(clockid_t, timespec*)> next_clock_gettime("clock_gettime");
constinit Next<int(clockid_t, int, Time, timespec*)> next_clock_nanosleep("clock_nanosleep");
constinit Next<int(pthread_cond_t*, pthread_mutex_t*, Time)> next_cond_timedwait("pthread_cond_timedwait",
                                                                                 "GLIBC_2.3.2");
constinit Next<int(pthread_cond_t*, pthread_mutex_t*, clockid_t, Time)> next_cond_clockwait(
    "pthread_cond_clockwait");
constinit Next<int(pthread_mutex_t*, clockid_t, Time)> next_mutex_clocklock("pthread_mutex_clocklock");
constinit Next<int(pthread_rwlock_t*, clockid_t, Time)> next_clockrdlock("pthread_rwlock_clockrdlock");
constinit Next<int(pthread_rwlock_t*, clockid_t, Time)> next_clockwrlock("pthread_rwlock_clockwrlock");
constinit Next<int(pthread_t, void**, clockid_t, Time)> next_clockjoin("pthread_clockjoin_np");
constinit Next<int(sem_t*, Time)> next_sem_timedwait("sem_timedwait");
constinit Next<int(sem_t*, clockid_t, Time)> next_sem_clockwait("sem_clockwait");
constinit Next<int(int, int, const itimerspec*, itimerspec*)> next_timerfd_settime("timerfd_settime");

int sleep_on(clockid_t clock, int flags, Time time, timespec* remaining) {
  if (flags & TIMER_ABSTIME) {
    return KernelDeadline::use(clock, time, [&](Time end) {
      return retry([&] { return from_raw(-next_clock_nanosleep(clock, flags, end, nullptr)); });
    });
  }
  // The kernel adds the timer's slack to what is left, so a sleep that is cut short often enough would never
  // end by that figure alone.
  const bool counts_cpu_time = clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID;
  const int64_t start = host::running_time(read_clock);
  timespec left = {};
  bool is_first = true;
  const int result = retry([&] {
    if (std::exchange(is_first, false)) return from_raw(-next_clock_nanosleep(clock, flags, time, &left));
    const int64_t by_clock = sys::to_nanoseconds(*time) - (host::running_time(read_clock) - start);
    if (!counts_cpu_time && by_clock < sys::to_nanoseconds(left)) left = sys::to_timespec(by_clock);
    const bool is_over = left.tv_sec == 0 && left.tv_nsec == 0;
    return is_over ? 0 : from_raw(-next_clock_nanosleep(clock, flags, &left, &left));
  });
  if (result != 0 && errno == EINTR && remaining) *remaining = left;
  return result;
}

clockid_t clock_of(const pthread_cond_t* condition) {
  static const ConditionClock clock(pthread_cond_init);
  return clock.of(*condition);
}

clockid_t clock_of(int timer_fd) {
  char info[256];
  const sys::FixedText<48> path("/proc/thread-self/fdinfo/{}", timer_fd);
  return sys::number_after(sys::read_proc(path.c_str(), info), "clockid:");
}

// The word of such a futex holds the real id of its owner.
bool is_priority_inheriting(int command) {
  constexpr int kLockPi2 = 13;
  return command == FUTEX_LOCK_PI || command == FUTEX_TRYLOCK_PI || command == FUTEX_WAIT_REQUEUE_PI ||
         command == kLockPi2;
}

}  // namespace

int read_clock(clockid_t clock, timespec* time) { return next_clock_gettime(clock, time); }

HKC_EXPORT int clock_gettime(clockid_t clock, timespec* time) noexcept {
  if (clock < 0 && caller_at(__builtin_return_address(0)) == Caller::app) return read_cpu_clock(clock, time);
  return host::app_clock(read_clock, clock, time);
}

HKC_EXPORT int clock_nanosleep(clockid_t clock, int flags, Time time, timespec* remaining) {
  const int before = errno;
  const int result = sleep_on(real_clock(clock), flags, time, remaining) == 0 ? 0 : errno;
  errno = before;
  return result;
}

HKC_EXPORT int nanosleep(Time time, timespec* remaining) {
  return sleep_on(CLOCK_MONOTONIC, 0, time, remaining);
}

HKC_EXPORT int usleep(useconds_t microseconds) {
  const timespec time = sys::to_timespec(microseconds * 1000L);
  return nanosleep(&time, nullptr);
}

HKC_EXPORT unsigned sleep(unsigned seconds) {
  timespec time = {seconds, 0};
  return nanosleep(&time, &time) == 0 ? 0 : time.tv_sec;
}

HKC_EXPORT int thrd_sleep(Time time, timespec* remaining) {
  const int result = clock_nanosleep(CLOCK_REALTIME, 0, time, remaining);
  if (result == 0) return 0;
  return result == EINTR ? -1 : -2;
}

HKC_EXPORT int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex, Time time) {
  return KernelDeadline::use(clock_of(condition), time, [&](Time end) {
    return await_condition(mutex, [&] { return next_cond_timedwait(condition, mutex, end); });
  });
}

HKC_EXPORT int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                                      Time time) {
  return KernelDeadline::use(clock, time, [&](Time end) {
    return await_condition(mutex, [&] { return next_cond_clockwait(condition, mutex, clock, end); });
  });
}

HKC_EXPORT int pthread_mutex_clocklock(pthread_mutex_t* mutex, clockid_t clock, Time time) noexcept {
  return KernelDeadline::use(clock, time, [&](Time end) {
    return await_lock(mutex, clock, end, [&] { return next_mutex_clocklock(mutex, clock, end); });
  });
}

HKC_EXPORT int pthread_rwlock_clockrdlock(pthread_rwlock_t* lock, clockid_t clock, Time time) noexcept {
  return KernelDeadline::use(clock, time, [&](Time end) { return next_clockrdlock(lock, clock, end); });
}

HKC_EXPORT int pthread_rwlock_clockwrlock(pthread_rwlock_t* lock, clockid_t clock, Time time) noexcept {
  return KernelDeadline::use(clock, time, [&](Time end) {
    return take_lock(lock, [&] { return next_clockwrlock(lock, clock, end); });
  });
}

HKC_EXPORT int pthread_clockjoin_np(pthread_t thread, void** result, clockid_t clock, Time time) {
  return KernelDeadline::use(clock, time,
                             [&](Time end) { return next_clockjoin(thread, result, clock, end); });
}

HKC_EXPORT int sem_timedwait(sem_t* semaphore, Time time) {
  return retry([&] { return next_sem_timedwait(semaphore, time); });
}

HKC_EXPORT int sem_clockwait(sem_t* semaphore, clockid_t clock, Time time) {
  return KernelDeadline::use(clock, time, [&](Time end) {
    return retry([&] { return next_sem_clockwait(semaphore, clock, end); });
  });
}

HKC_EXPORT int timerfd_settime(int fd, int flags, const itimerspec* time, itimerspec* old) noexcept {
  const bool disarms = time->it_value.tv_sec == 0 && time->it_value.tv_nsec == 0;
  if (!(flags & TFD_TIMER_ABSTIME) || disarms || !host::clocks_are_offset())
    return next_timerfd_settime(fd, flags, time, old);
  return KernelDeadline::use(clock_of(fd), &time->it_value, [&](Time end) {
    const itimerspec translated = {time->it_interval, *end};
    return next_timerfd_settime(fd, flags, &translated, old);
  });
}

// Where syscall.S sends futex calls.
extern "C" long hkc_futex(long, long word, long operation, long value, Time time, long second_word,
                          long bits) {
  const int command = static_cast<int>(operation) & FUTEX_CMD_MASK;
  const auto call = [&](Time timeout) {
    return from_raw(sys::call(SYS_futex, word, operation, value, timeout, second_word, bits));
  };
  if (is_priority_inheriting(command)) {
    if (ids::are_virtual()) return from_raw(-ENOSYS);
    ids::has_own_pi_futexes = true;
  }
  if (time && command == FUTEX_WAIT) {
    Countdown countdown(time);
    return retry([&] { return call(countdown.left()); });
  }
  if (time && command == FUTEX_WAIT_BITSET) {
    return KernelDeadline::use(operation & FUTEX_CLOCK_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC, time,
                               [&](Time end) { return retry([&] { return call(end); }); });
  }
  return call(time);
}

extern "C" long hkc_syscall_failed(long result) { return from_raw(result); }

}  // namespace hkc::hijack
