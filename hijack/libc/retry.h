// Repeating a call that a checkpoint cut short.
#pragma once

#include <algorithm>
#include <cerrno>
#include <ctime>

#include "src/host/stopped/process/clock.h"
#include "src/host/stopped/process/interruption.h"
#include "src/sys/time.h"

namespace hkc::hijack {

// libc's clock_gettime.
int read_clock(clockid_t clock, timespec* time);

// `call` fails by returning -1 and setting errno.
template <class Call>
[[gnu::always_inline]] inline auto retry(Call call) {
  for (const int before = errno;; errno = before) {
    const host::InterruptionWatch watch;
    const auto result = call();
    if (result != -1 || errno != EINTR || !(watch.by_hkc() || host::was_woken_for_nothing())) return result;
  }
}

// What is left of a relative timeout. The first answer is the caller's own value, for the kernel to judge.
class Countdown {
 public:
  explicit Countdown(const timespec* timeout) : whole_(timeout) {}

  const timespec* left() {
    if (!whole_ || (whole_->tv_sec == 0 && whole_->tv_nsec == 0)) return whole_;
    const int64_t now = host::running_time(read_clock);
    if (!started_) {
      started_ = true;
      end_ = now + sys::to_nanoseconds(*whole_);
      return whole_;
    }
    left_ = sys::to_timespec(end_ - now);
    return &left_;
  }

 private:
  const timespec* whole_;
  bool started_ = false;
  int64_t end_ = 0;
  timespec left_ = {};
};

// The same in milliseconds, where less than zero is for ever.
class MillisecondCountdown {
 public:
  explicit MillisecondCountdown(int timeout)
      : whole_(sys::to_timespec(timeout * sys::kMillisecond)), countdown_(timeout < 0 ? nullptr : &whole_) {}

  int left() {
    const timespec* time = countdown_.left();
    return time ? (sys::to_nanoseconds(*time) + sys::kMillisecond - 1) / sys::kMillisecond : -1;
  }

 private:
  timespec whole_;
  Countdown countdown_;
};

}  // namespace hkc::hijack
