// The locks into which glibc has written a thread's id: recursive, error-checking, robust and
// priority-inheriting mutexes, and write locks. No thread with another id can unlock one.
//
// The hooks keep a set of them for each thread, and a restart writes the thread's new id into those that it
// held. A lock enters the set before it is taken and leaves after it is given up, so a thread may be stopped
// at any instruction.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>

#include "src/sys/mapped_vector.h"

namespace hkc::ids {

// The bits of glibc's `__kind`, which static initialisers have made part of its ABI.
inline constexpr int kTypeBits = 3;
inline constexpr int kRobust = 16;
inline constexpr int kInheritsPriority = 32;

inline int kind_of(const pthread_mutex_t* mutex) {
  return __atomic_load_n(&mutex->__data.__kind, __ATOMIC_RELAXED);
}
inline bool checks_owner(int kind) {
  return (kind & kTypeBits) == PTHREAD_MUTEX_RECURSIVE || (kind & kTypeBits) == PTHREAD_MUTEX_ERRORCHECK;
}
// The kernel reads the id of these, from the futex word.
inline bool is_known_to_kernel(int kind) { return (kind & (kRobust | kInheritsPriority)) != 0; }
inline bool names_owner(int kind) { return checks_owner(kind) || is_known_to_kernel(kind); }

// For the calling thread. They count, so a recursive mutex stays until its last unlock.
void note_taking(pthread_mutex_t* mutex);
void note_taking(pthread_rwlock_t* lock);
void note_released(pthread_mutex_t* mutex);
void note_released(pthread_rwlock_t* lock);

// Rises whenever a restart gives the calling thread another id.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local volatile uint32_t changes_of_id = 0;
// glibc may read the thread's id before it waits for a mutex, and store it afterwards. If the id has changed
// in between, this corrects the mutex, which the caller now holds.
void sign_again(pthread_mutex_t* mutex);

// Set once the program has used a priority-inheriting futex without glibc. Nothing tells where those are.
inline constinit std::atomic<bool> has_own_pi_futexes = false;

// The places where one thread's id stands in locks. Both steps run on that thread, while it is stopped.
class HeldLocks {
 public:
  // Which locks it holds is decided now. During a restart, one thread's new id may be another's old one.
  void capture(pid_t tid);
  bool failed() const { return failed_; }
  // Only if the id has changed.
  void restore(pid_t new_tid) const;

 private:
  void add_if_held(pthread_mutex_t* mutex, pid_t tid);

  sys::MappedVector<int*> words_;
  bool failed_ = false;
};

}  // namespace hkc::ids
