// Signals that have been sent but not delivered. All signals must be blocked.
#pragma once

#include <csignal>

#include "src/ids/ids.h"
#include "src/sys/mapped_vector.h"
#include "src/sys/signals.h"

namespace hkc::host {

class PendingSignals {
 public:
  enum class Queue { thread, process };

  explicit PendingSignals(Queue queue) : queue_(queue) {}

  // The kernel shows a signal's details only to one who takes it, so this takes them and sends them again.
  // For Queue::process, the calling thread, which is hkc's, loses its own. One that was sent from outside the
  // job and that is in `deliverable` counts as sent after the checkpoint: a restart must not die of the
  // SIGTERM that ended its run.
  void capture(sys::SignalSet deliverable = 0, bool job_has_others = false);
  bool failed() const { return signals_.failed(); }
  // On the same thread.
  void restore() const;

 private:
  Queue queue_;
  sys::MappedVector<siginfo_t> signals_;
  const ids::Numbering* ids_ = nullptr;  // That of their senders.
};

// The signals of the app's that wait for any thread, or for this one.
sys::SignalSet pending_for_the_app();
// On the thread that has stopped the others, before any PendingSignals::capture().
void note_pending_for_the_process();
// Moves those of them that are not in `mask` into this thread's own queue.
void take_pending_for_this_thread(sys::SignalSet mask);

}  // namespace hkc::host
