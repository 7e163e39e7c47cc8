#include "src/host/suspension/held_locks.h"

#include <pthread.h>

#include <cerrno>

#include "src/host/stopped/process/lock_owners.h"

namespace hkc::host {
namespace {

// Null for a mutex that any thread may unlock.
int* owner_word(pthread_mutex_t* mutex) {
  constexpr int kTypeBits = 3;
  const int type = mutex->__data.__kind & kTypeBits;
  const bool checks = type == PTHREAD_MUTEX_RECURSIVE || type == PTHREAD_MUTEX_ERRORCHECK;
  return checks ? &mutex->__data.__owner : nullptr;
}

int* owner_word(pthread_rwlock_t* lock) { return &lock->__data.__cur_writer; }

bool is_followed(const int* owner) { return owner != nullptr && LockOwners::are_followed(); }

template <auto kTake, class Lock, class... Args>
int take_lock(Lock* lock, Args... args) {
  int* owner = owner_word(lock);
  if (!is_followed(owner)) return kTake(lock, args...);
  LockOwners().add(owner, pthread_self());
  const int result = kTake(lock, args...);
  if (result != 0 && result != EOWNERDEAD) LockOwners().remove(owner, pthread_self());
  return result;
}

template <auto kRelease, class Lock>
int release_lock(Lock* lock) {
  const int* owner = owner_word(lock);
  if (!is_followed(owner)) return kRelease(lock);
  LockOwners owners;  // Held until the lock is given up.
  owners.remove(owner, pthread_self());
  return kRelease(lock);
}

}  // namespace

HeldLocks::HeldLocks(const void* inside)
    : redirected_(
          inside,
          {{"pthread_mutex_lock", take_lock<pthread_mutex_lock, pthread_mutex_t>},
           {"pthread_mutex_trylock", take_lock<pthread_mutex_trylock, pthread_mutex_t>},
           {"pthread_mutex_timedlock", take_lock<pthread_mutex_timedlock, pthread_mutex_t, const timespec*>},
           {"pthread_mutex_unlock", release_lock<pthread_mutex_unlock, pthread_mutex_t>},
           {"pthread_rwlock_wrlock", take_lock<pthread_rwlock_wrlock, pthread_rwlock_t>},
           {"pthread_rwlock_trywrlock", take_lock<pthread_rwlock_trywrlock, pthread_rwlock_t>},
           {"pthread_rwlock_timedwrlock",
            take_lock<pthread_rwlock_timedwrlock, pthread_rwlock_t, const timespec*>},
           {"pthread_rwlock_unlock", release_lock<pthread_rwlock_unlock, pthread_rwlock_t>}}) {
  LockOwners::follow();
}

HeldLocks::~HeldLocks() { LockOwners::stop_following(); }

}  // namespace hkc::host
