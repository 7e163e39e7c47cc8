// exec resets handlers, so a request that came before the new program's libhkc has started would kill it. The
// claimed signals stay blocked until then.
#pragma once

#include "src/host/stopped/common/job_notes.h"

namespace hkc::host {

// What to add to `mask`, the app's own, for a program that is sure to load libhkc.
sys::SignalSet held_over_exec(sys::SignalSet mask);
// Blocks those in this thread, which is about to exec such a program, and leaves it the latest requests.
void hold_over_exec(sys::SignalSet mask);

// exec also ends the checkpoint thread, with whatever it has been asked for. `pause` waits until that thread
// has served all requests, and has blocked the signals.
void on_exec(void (*pause)(), void (*resume)());

// Lives from before an exec's hook blocks the stop signal.
class ExecPause {
 public:
  ExecPause();
  ExecPause(const ExecPause&) = delete;
  ExecPause& operator=(const ExecPause&) = delete;
  ~ExecPause();

 private:
  bool is_paused_;
};

// Lives while libhkc starts, and then gives the thread the app's own mask.
class ExecHold {
 public:
  ExecHold();
  ExecHold(const ExecHold&) = delete;
  ExecHold& operator=(const ExecHold&) = delete;
  ~ExecHold();

 private:
  sys::SignalSet flags_ = 0;
  std::optional<JobNotes> notes_;  // Of the job that the process was in, if it now begins another.
};

}  // namespace hkc::host
