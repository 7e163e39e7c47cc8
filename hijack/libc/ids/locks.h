// What the hooks on locks (locks.cpp) share with those that translate deadlines (clocks.cpp).
#pragma once

#include <cerrno>
#include <ctime>

#include "src/ids/locks/held.h"

namespace hkc::hijack {

inline bool has_lock(int result) { return result == 0 || result == EOWNERDEAD; }

// While glibc waits for such a mutex, it compares each new owner with an id that it read beforehand. After a
// restart that may be another thread's, so hkc does the waiting.
inline bool is_awaited_by_hkc(int kind) {
  return (kind & (ids::kRobust | ids::kInheritsPriority)) == ids::kRobust && ids::checks_owner(kind);
}
// `deadline` may be null.
int await_robust(pthread_mutex_t* mutex, clockid_t clock, const timespec* deadline);

// These return what the last argument does, which calls libc.
template <class Take>
[[gnu::always_inline]] inline int take_lock(pthread_mutex_t* mutex, const Take& take) {
  if (!ids::names_owner(ids::kind_of(mutex))) return take();
  const uint32_t changes = ids::changes_of_id;
  ids::note_taking(mutex);
  const int result = take();
  if (!has_lock(result)) ids::note_released(mutex);
  if (has_lock(result) && changes != ids::changes_of_id) ids::sign_again(mutex);
  return result;
}

template <class Take>
[[gnu::always_inline]] inline int take_lock(pthread_rwlock_t* lock, const Take& take) {
  ids::note_taking(lock);
  const int result = take();
  if (result != 0) ids::note_released(lock);
  return result;
}

template <class Take>
[[gnu::always_inline]] inline int await_lock(pthread_mutex_t* mutex, clockid_t clock,
                                             const timespec* deadline, const Take& take) {
  return take_lock(mutex, [&] {
    return is_awaited_by_hkc(ids::kind_of(mutex)) ? await_robust(mutex, clock, deadline) : take();
  });
}

template <class Wait>
[[gnu::always_inline]] inline int await_condition(pthread_mutex_t* mutex, const Wait& wait) {
  if (!ids::is_known_to_kernel(ids::kind_of(mutex))) return wait();
  const uint32_t changes = ids::changes_of_id;
  const int result = wait();
  if ((has_lock(result) || result == ETIMEDOUT) && changes != ids::changes_of_id) ids::sign_again(mutex);
  return result;
}

}  // namespace hkc::hijack
