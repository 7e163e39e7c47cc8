// System calls that bypass libc: no errno, no cancellation point, and no hook of the app's or ours.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <sys/types.h>

#include <atomic>
#include <climits>
#include <cstdint>
#include <ctime>

namespace hkc::host {

inline constexpr uint64_t kPageSize = 4096;

constexpr uint64_t round_up(uint64_t value, uint64_t step = kPageSize) {
  return (value + step - 1) / step * step;
}

inline long raw_call(long number, long a = 0, long b = 0, long c = 0, long d = 0, long e = 0, long f = 0) {
  register long r10 asm("r10") = d;
  register long r8 asm("r8") = e;
  register long r9 asm("r9") = f;
  asm volatile("syscall"
               : "+a"(number)
               : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
               : "rcx", "r11", "memory");
  return number;
}

// A failure comes back as minus the error number.
template <class... Args>
long raw(long number, Args... args) {
  return raw_call(number, (long)args...);
}

inline pid_t own_pid() { return raw(SYS_getpid); }
inline pid_t own_tid() { return raw(SYS_gettid); }

using Futex = std::atomic<uint32_t>;

// May return early.
inline void wait_while_equal(const Futex& word, uint32_t value, const timespec* timeout = nullptr) {
  raw(SYS_futex, &word, FUTEX_WAIT, value, timeout);
}

inline void wake_all(const Futex& word) { raw(SYS_futex, &word, FUTEX_WAKE, INT_MAX); }

inline void wait_until_zero(const Futex& word) {
  for (uint32_t value = word; value != 0; value = word) wait_while_equal(word, value);
}

inline void count_down(Futex& word) {
  if (--word == 0) wake_all(word);
}

// The kernel's signal set.
using SignalSet = uint64_t;
inline constexpr int kLastSignal = 64;

constexpr SignalSet signal_bit(int number) { return SignalSet{1} << (number - 1); }

}  // namespace hkc::host
