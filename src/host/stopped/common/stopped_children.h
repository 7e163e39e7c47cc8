// A stopped process can't take part in a checkpoint, so it is continued, and stops itself again afterwards.
// Its parent must not run in between, nor be told twice of one stop.
#pragma once

#include <sys/types.h>

#include <span>

#include "src/sys/mapped_vector.h"

namespace hkc::host {

class StoppedChildren {
 public:
  // Before any of them is continued.
  void note(std::span<const pid_t> children);
  // Before the app runs again, here or in a restarted process.
  void await() const;

 private:
  struct Child {
    pid_t seen_pid;
    bool was_reported;  // The app's wait() has returned this stop.
  };

  sys::MappedVector<Child> children_;
};

}  // namespace hkc::host
