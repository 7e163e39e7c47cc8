// Taking and giving up the locks that hold their owner's id (src/ids/locks/held.h).
#include "hijack/libc/ids/locks.h"

#include <linux/futex.h>
#include <threads.h>

#include "hijack/libc/next.h"
#include "src/ids/locks/glibc.h"
#include "src/sys/time.h"

namespace hkc::hijack {
namespace {

using OnMutex = int(pthread_mutex_t*);

constinit Next<OnMutex> next_lock("pthread_mutex_lock");
constinit Next<OnMutex> next_trylock("pthread_mutex_trylock");
constinit Next<OnMutex> next_unlock("pthread_mutex_unlock");
constinit Next<int(pthread_mutex_t*, const timespec*)> next_timedlock("pthread_mutex_timedlock");
constinit Next<int(pthread_rwlock_t*)> next_wrlock("pthread_rwlock_wrlock");
constinit Next<int(pthread_rwlock_t*)> next_trywrlock("pthread_rwlock_trywrlock");
constinit Next<int(pthread_rwlock_t*, const timespec*)> next_timedwrlock("pthread_rwlock_timedwrlock");
constinit Next<int(pthread_rwlock_t*)> next_rwlock_unlock("pthread_rwlock_unlock");
constinit Next<int(pthread_cond_t*, pthread_mutex_t*)> next_cond_wait("pthread_cond_wait", "GLIBC_2.3.2");

[[gnu::constructor(101)]] void find_glibc() { ids::find_glibc(); }

int try_in_libc(pthread_mutex_t* mutex) { return next_trylock.find()(mutex); }

// These two are apart, so that a plain mutex needs no frame.
[[gnu::noinline]] int lock_and_note(pthread_mutex_t* mutex, OnMutex* lock) {
  return await_lock(mutex, CLOCK_REALTIME, nullptr, [&] { return lock(mutex); });
}

[[gnu::noinline]] int unlock_and_note(pthread_mutex_t* mutex, OnMutex* unlock) {
  const int result = unlock(mutex);
  ids::note_released(mutex);
  return result;
}

pthread_mutex_t* as_posix(mtx_t* mutex) { return reinterpret_cast<pthread_mutex_t*>(mutex); }

int as_c11(int result) {
  if (result == 0) return thrd_success;
  if (result == ETIMEDOUT) return thrd_timedout;
  return result == EBUSY ? thrd_busy : thrd_error;
}

}  // namespace

int await_robust(pthread_mutex_t* mutex, clockid_t clock, const timespec* deadline) {
  if (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC) return EINVAL;
  // A waiter that is killed just after it was woken wakes no other.
  const timespec a_while = sys::to_timespec(100 * sys::kMillisecond);
  const int until_deadline = FUTEX_WAIT_BITSET | (clock == CLOCK_REALTIME ? FUTEX_CLOCK_REALTIME : 0);
  const std::atomic_ref word(reinterpret_cast<unsigned&>(mutex->__data.__lock));
  for (bool has_waited = false;; has_waited = true) {
    const int result = try_in_libc(mutex);
    if (has_waited && has_lock(result)) word |= FUTEX_WAITERS;
    if (result != EBUSY) return result;
    unsigned value = word;
    if ((value & FUTEX_TID_MASK) == 0 || !word.compare_exchange_strong(value, value | FUTEX_WAITERS))
      continue;
    if (deadline != nullptr && deadline->tv_sec < 0) return ETIMEDOUT;
    const long woken =
        sys::call(SYS_futex, mutex, deadline != nullptr ? until_deadline : FUTEX_WAIT, value | FUTEX_WAITERS,
                  deadline != nullptr ? deadline : &a_while, 0, FUTEX_BITSET_MATCH_ANY);
    if (deadline != nullptr && (woken == -ETIMEDOUT || woken == -EINVAL)) return -woken;
  }
}

HKC_EXPORT int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  OnMutex* lock = next_lock.find();
  return ids::names_owner(ids::kind_of(mutex)) ? lock_and_note(mutex, lock) : lock(mutex);
}

HKC_EXPORT int pthread_mutex_unlock(pthread_mutex_t* mutex) noexcept {
  OnMutex* unlock = next_unlock.find();
  return ids::names_owner(ids::kind_of(mutex)) ? unlock_and_note(mutex, unlock) : unlock(mutex);
}

HKC_EXPORT int pthread_mutex_trylock(pthread_mutex_t* mutex) noexcept {
  return take_lock(mutex, [&] { return try_in_libc(mutex); });
}

HKC_EXPORT int pthread_mutex_timedlock(pthread_mutex_t* mutex, const timespec* time) noexcept {
  return await_lock(mutex, CLOCK_REALTIME, time, [&] { return next_timedlock(mutex, time); });
}

HKC_EXPORT int pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex) {
  return await_condition(mutex, [&] { return next_cond_wait(condition, mutex); });
}

HKC_EXPORT int pthread_rwlock_wrlock(pthread_rwlock_t* lock) noexcept {
  return take_lock(lock, [&] { return next_wrlock(lock); });
}

HKC_EXPORT int pthread_rwlock_trywrlock(pthread_rwlock_t* lock) noexcept {
  return take_lock(lock, [&] { return next_trywrlock(lock); });
}

HKC_EXPORT int pthread_rwlock_timedwrlock(pthread_rwlock_t* lock, const timespec* time) noexcept {
  return take_lock(lock, [&] { return next_timedwrlock(lock, time); });
}

HKC_EXPORT int pthread_rwlock_unlock(pthread_rwlock_t* lock) noexcept {
  const int result = next_rwlock_unlock(lock);
  ids::note_released(lock);
  return result;
}

HKC_EXPORT int mtx_lock(mtx_t* mutex) { return as_c11(pthread_mutex_lock(as_posix(mutex))); }
HKC_EXPORT int mtx_trylock(mtx_t* mutex) { return as_c11(pthread_mutex_trylock(as_posix(mutex))); }
HKC_EXPORT int mtx_unlock(mtx_t* mutex) { return as_c11(pthread_mutex_unlock(as_posix(mutex))); }
HKC_EXPORT int mtx_timedlock(mtx_t* mutex, const timespec* time) {
  return as_c11(pthread_mutex_timedlock(as_posix(mutex), time));
}

}  // namespace hkc::hijack
