// Time in nanoseconds, by the kernel's clocks. After a restart the app may see them with an offset.
#pragma once

#include <algorithm>
#include <ctime>

#include "src/sys/syscall.h"

namespace hkc::sys {

inline constexpr int64_t kSecond = 1'000'000'000;
inline constexpr int64_t kMillisecond = 1'000'000;

// Saturates at about 146 years.
constexpr int64_t to_nanoseconds(const timespec& time) {
  return std::min<int64_t>(time.tv_sec, INT64_MAX / 2 / kSecond) * kSecond + time.tv_nsec;
}

// Less than zero counts as zero.
constexpr timespec to_timespec(int64_t nanoseconds) {
  nanoseconds = std::max<int64_t>(nanoseconds, 0);
  return {nanoseconds / kSecond, nanoseconds % kSecond};
}

inline int64_t kernel_clock(clockid_t clock) {
  timespec now = {};
  call(SYS_clock_gettime, clock, &now);
  return to_nanoseconds(now);
}

// The real-time clock through the vDSO, which costs no system call.
inline int64_t time_of_day() {
  timespec now = {};
  clock_gettime(CLOCK_REALTIME, &now);
  return to_nanoseconds(now);
}

// A signal may end it early.
inline void nap(int64_t nanoseconds) {
  const timespec time = to_timespec(nanoseconds);
  call(SYS_nanosleep, &time, 0);
}

}  // namespace hkc::sys
