// The locks that hold a thread's id, which a restart must replace by the thread's new one.
// suspension/held_locks.h says which locks those are.
#pragma once

#include <pthread.h>

#include "src/host/stopped/process/thread.h"
#include "src/sys/signals.h"

namespace hkc::host {

// An object has the list to itself. It blocks signals, so that no thread is stopped while the list and the
// locks disagree.
class LockOwners {
 public:
  // Starts an empty list, for this process and not its children.
  static void follow();
  static void stop_following();
  static bool are_followed();
  // In a restarted process, while `threads` are stopped.
  static void give_to_new_ids(const Thread* threads);

  LockOwners();
  LockOwners(const LockOwners&) = delete;
  LockOwners& operator=(const LockOwners&) = delete;
  ~LockOwners();

  // `thread` has a lock, or is waiting for it, so the lock exists. `owner` is where glibc keeps the id.
  void add(int* owner, pthread_t thread);
  void remove(const int* owner, pthread_t thread);

 private:
  sys::SignalSet mask_;
};

}  // namespace hkc::host
