// Keeps the driver's locks with their owners when a restart gives threads new ids.
//
// The driver holds locks from cuCheckpointProcessLock to cuCheckpointProcessUnlock, on any of its threads.
// glibc writes the owner's thread id into a recursive or error-checking mutex and into a write lock, and lets
// no thread with another id unlock it. So hkc notes the locks that the driver takes in that time, and a
// restart writes the new ids into them (LockOwners). glibc's own record of each thread has the new id from
// the start, so pthread_kill and new threads work as usual.
#pragma once

#include "src/host/suspension/imports.h"

namespace hkc::host {

// One at a time.
class HeldLocks {
 public:
  // Follows the locks of the library that holds `inside`, from now on.
  explicit HeldLocks(const void* inside);
  HeldLocks(const HeldLocks&) = delete;
  HeldLocks& operator=(const HeldLocks&) = delete;
  ~HeldLocks();

 private:
  RedirectedImports redirected_;
};

}  // namespace hkc::host
