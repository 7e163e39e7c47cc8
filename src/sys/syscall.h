// The lowest layer of hkc: what any code may use at any time.
//
// Nothing in src/sys calls malloc, throws, or takes a lock without a time limit, and the build checks the
// first two. So it serves while the app's threads are stopped, in signal handlers, in hooks of libc, and in
// clones that libc knows nothing of. docs/internals/stopped-code.md has the rules.
//
// This header has system calls that bypass libc: no errno, no cancellation point, and no hook of the app's or
// of hkc's.
#pragma once

#include <sys/syscall.h>
#include <sys/types.h>

#include <cstdint>

namespace hkc::sys {

inline constexpr uint64_t kPageSize = 4096;

constexpr uint64_t round_up(uint64_t value, uint64_t step = kPageSize) {
  return (value + step - 1) / step * step;
}

inline long call_with_words(long number, long a = 0, long b = 0, long c = 0, long d = 0, long e = 0,
                            long f = 0) {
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
long call(long number, Args... args) {
  return call_with_words(number, (long)args...);
}

inline pid_t own_pid() { return call(SYS_getpid); }
inline pid_t own_tid() { return call(SYS_gettid); }

}  // namespace hkc::sys
