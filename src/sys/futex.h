// Waiting for a word of memory to change. It works across processes too, if they share the memory.
#pragma once

#include <linux/futex.h>

#include <atomic>
#include <climits>
#include <ctime>

#include "src/sys/syscall.h"

namespace hkc::sys {

using Futex = std::atomic<uint32_t>;

// Sleeps if `word` holds `value`. It may return early, so the caller looks at the word again.
inline void futex_wait(const Futex& word, uint32_t value, const timespec* timeout = nullptr) {
  call(SYS_futex, &word, FUTEX_WAIT, value, timeout);
}

inline void futex_wake(const Futex& word, int sleepers = INT_MAX) {
  call(SYS_futex, &word, FUTEX_WAKE, sleepers);
}

inline void wait_until_zero(const Futex& word) {
  for (uint32_t value = word; value != 0; value = word) futex_wait(word, value);
}

inline void count_down(Futex& word) {
  if (--word == 0) futex_wake(word);
}

}  // namespace hkc::sys
