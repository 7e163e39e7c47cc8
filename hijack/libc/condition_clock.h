// Which clock a condition variable's timeouts are on. POSIX has no way to ask, and glibc keeps it in a
// private field that has moved between releases. So hkc has libc make one variable for each clock, and sees
// where the two differ. Unlike a hook on pthread_cond_init, that also serves for one that another process has
// made.
#pragma once

#include <pthread.h>

#include <cstddef>
#include <ctime>

namespace hkc::hijack {

class ConditionClock {
 public:
  // `initialise` is pthread_cond_init.
  explicit ConditionClock(int (*initialise)(pthread_cond_t*, const pthread_condattr_t*)) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_cond_t realtime{};
    initialise(&realtime, &attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_t monotonic{};
    initialise(&monotonic, &attributes);
    for (size_t offset = 0; offset < sizeof realtime && mask_ == 0; ++offset) {
      offset_ = offset;
      mask_ = byte_of(realtime) ^ byte_of(monotonic);
    }
    monotonic_bits_ = byte_of(monotonic) & mask_;
  }

  clockid_t of(const pthread_cond_t& condition) const {
    return mask_ != 0 && (byte_of(condition) & mask_) == monotonic_bits_ ? CLOCK_MONOTONIC : CLOCK_REALTIME;
  }

 private:
  // Its other bits may count waiters, which change at any time.
  unsigned byte_of(const pthread_cond_t& condition) const {
    return __atomic_load_n(reinterpret_cast<const unsigned char*>(&condition) + offset_, __ATOMIC_RELAXED);
  }

  size_t offset_ = 0;
  unsigned mask_ = 0;
  unsigned monotonic_bits_ = 0;
};

}  // namespace hkc::hijack
