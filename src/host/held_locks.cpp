#include "src/host/held_locks.h"

#include <pthread.h>

#include <cerrno>

#include "src/host/signals.h"
#include "src/sys/mapped_vector.h"
#include "src/sys/signals.h"
#include "src/sys/syscall.h"

namespace hkc::host {
namespace {

// A thread has a lock, or is waiting for it. Either way the lock exists.
struct LockUse {
  int* owner;  // Where glibc keeps the id.
  pthread_t thread;
};

struct LockUses {
  std::atomic<pid_t> process;  // 0 while no HeldLocks lives. A forked child keeps out of the list.
  std::atomic_flag busy;
  sys::MappedVector<LockUse>* list;
};

constinit LockUses lock_uses = {};

// Signals are blocked, so that no thread is stopped while the list and the locks disagree.
class TurnAtLockUses {
 public:
  TurnAtLockUses() : mask_(sys::set_signal_mask(sys::kAllSignals)) {
    while (lock_uses.busy.test_and_set()) sys::call(SYS_sched_yield);
  }
  TurnAtLockUses(const TurnAtLockUses&) = delete;
  TurnAtLockUses& operator=(const TurnAtLockUses&) = delete;
  ~TurnAtLockUses() {
    lock_uses.busy.clear();
    sys::set_signal_mask(mask_);
  }

 private:
  sys::SignalSet mask_;
};

// Null for a mutex that any thread may unlock.
int* owner_word(pthread_mutex_t* mutex) {
  constexpr int kTypeBits = 3;
  const int type = mutex->__data.__kind & kTypeBits;
  const bool checks = type == PTHREAD_MUTEX_RECURSIVE || type == PTHREAD_MUTEX_ERRORCHECK;
  return checks ? &mutex->__data.__owner : nullptr;
}

int* owner_word(pthread_rwlock_t* lock) { return &lock->__data.__cur_writer; }

bool is_followed(const int* owner) { return owner != nullptr && lock_uses.process == sys::own_pid(); }

// Locks are mostly given up in the opposite order, so this looks from the end.
void drop_use(const int* owner) {
  sys::MappedVector<LockUse>& list = *lock_uses.list;
  for (size_t index = list.size(); index-- > 0;) {
    if (list[index].owner != owner || !pthread_equal(list[index].thread, pthread_self())) continue;
    list[index] = list.back();
    return list.erase_from(&list.back());
  }
}

template <auto kTake, class Lock, class... Args>
int take_lock(Lock* lock, Args... args) {
  int* owner = owner_word(lock);
  if (!is_followed(owner)) return kTake(lock, args...);
  {
    const TurnAtLockUses turn;
    lock_uses.list->push_back({owner, pthread_self()});
  }
  const int result = kTake(lock, args...);
  if (result != 0 && result != EOWNERDEAD) {
    const TurnAtLockUses turn;
    drop_use(owner);
  }
  return result;
}

template <auto kRelease, class Lock>
int release_lock(Lock* lock) {
  const int* owner = owner_word(lock);
  if (!is_followed(owner)) return kRelease(lock);
  const TurnAtLockUses turn;
  drop_use(owner);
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
  if (lock_uses.list == nullptr) lock_uses.list = new sys::MappedVector<LockUse>;
  // A fork may have left its parent's turn behind, without the thread that had it.
  if (static pid_t last = 0; std::exchange(last, sys::own_pid()) != sys::own_pid()) lock_uses.busy.clear();
  const TurnAtLockUses turn;
  lock_uses.list->clear();
  lock_uses.process = sys::own_pid();
}

HeldLocks::~HeldLocks() { lock_uses.process = 0; }

void HeldLocks::give_to_new_ids(const Thread* threads) {
  if (lock_uses.process == 0) return;
  lock_uses.process = sys::own_pid();
  // One thread's new id may be another's old one, so each lock must be looked at only once.
  std::ranges::sort(*lock_uses.list, {}, &LockUse::owner);
  const int* previous = nullptr;
  for (const LockUse& use : *lock_uses.list) {
    if (std::exchange(previous, use.owner) == use.owner) continue;
    const Thread* thread = threads;
    while (thread != nullptr && thread->tid != *use.owner) thread = thread->next;
    if (thread != nullptr) *use.owner = thread->new_tid;
  }
}

}  // namespace hkc::host
