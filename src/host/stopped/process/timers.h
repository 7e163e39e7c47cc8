// Alarms, interval timers and POSIX timers, with the time that each has left.
#pragma once

#include <sys/time.h>

#include "src/host/stopped/common/refusal.h"
#include "src/host/stopped/process/thread.h"
#include "src/sys/mapped_vector.h"

namespace hkc::host {

// For the hooks. One that was set to an absolute time fires at that time after a restart too.
void note_timer_set(int id, bool is_absolute);
clockid_t clock_of_timer(int id);

class SavedTimers {
 public:
  bool capture(Refusal& refusal);
  // Reads the times again. True if a timer has fired since they were last read.
  bool refresh();
  // Under the same ids. `threads` gives the new ids of the threads that timers signal.
  void restore(const Thread* threads) const;

 private:
  struct PosixTimer {
    int id;
    clockid_t clock;
    sigevent event;
    itimerspec time;
    int64_t deadline;  // By the app's clock, if it is absolute; else 0.
  };

  itimerval intervals_[3] = {};
  sys::MappedVector<PosixTimer> posix_;
};

}  // namespace hkc::host
