// Stopping every other thread in a signal handler, and making them all again in a restarted process.
#pragma once

#include "src/host/records/process.h"
#include "src/host/stopped/common/refusal.h"
#include "src/host/stopped/process/invitation.h"
#include "src/host/stopped/process/saved_ids.h"
#include "src/host/stopped/process/thread.h"

namespace hkc::host {

// Installs the handler of the stop signal, unless it is there. glibc replaces it when it first makes a
// thread.
void catch_stop_signal();
// From now on, the process can be called to a checkpoint of its job.
void on_invitation(InvitationHandler handler);

// One at a time. The caller has all signals blocked.
class StoppedThreads {
 public:
  StoppedThreads() = default;
  StoppedThreads(const StoppedThreads&) = delete;
  StoppedThreads& operator=(const StoppedThreads&) = delete;
  ~StoppedThreads() { release(); }

  // Whether some thread of this process is between stop() and release().
  static bool is_under_way();

  bool stop(Refusal& refusal);
  void release();

  // The caller. Its context is the caller's to save.
  Thread& self() { return self_; }
  // All of them, the caller first.
  Thread* first() { return &self_; }

  // Runs `step` on each of the others, and waits.
  void run_on_others(void (*step)(Thread&));

  // ProcessRecord::entry. Makes the threads, and goes on from their contexts.
  [[noreturn]] static void enter(const HandOver* hand_over);
  // In a restarted process, first of all: waits until each thread has restored itself.
  const HandOver& rejoin();
  // Later, once the moves of paths are known and the file history records: locks may lie in mapped files.
  void finish_ids();

 private:
  bool gather(Refusal& refusal);

  Thread self_;
  SavedIds ids_;
  pid_t pid_ = 0;
  bool stopping_ = false;
};

}  // namespace hkc::host
