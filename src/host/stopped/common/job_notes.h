// The little that the processes of a job must know of each other in a signal handler, or at no cost when they
// start. It is kept in each one's hard RLIMIT_LOCKS, beside the mark (src/sys/job_mark.h). So children
// inherit it through any exec and any environment, and the job's other processes can read and write it.
//
// A hard limit can only be lowered, so a counter in its upper bits falls with each change. FROZEN, since
// hkc-restart writes notes for the library in an image.
#pragma once

#include <sys/types.h>

#include <optional>

#include "src/sys/signals.h"

namespace hkc::host {

// The root's settings that all processes follow.
struct JobSettings {
  // From hkc-restart: the setting stays as the image has it.
  static constexpr int kUnchanged = 63;

  int signal = 0;
  int exit_signal = 0;
  int allows_io_uring = 0;

  sys::SignalSet signals() const;
  JobSettings overridden_by(const JobSettings& other) const;
  bool operator==(const JobSettings&) const = default;
};

struct JobNotes {
  JobSettings settings;
  // The root's: the last process of the job to signal a whole group. Another's: itself, if it has passed on
  // the exit signal. A child inherits this, and is told apart by its pid. hkc-restart's: the exit signal
  // for a job that has none, or 0.
  pid_t pid = 0;
  // The root's: whether a process has installed a handler for the checkpoint signal.
  bool has_handler = false;

  // Pid 0 is the caller. Nothing for a process that has no notes, is gone, or is another user's.
  static std::optional<JobNotes> of(pid_t process);
  // Does nothing where the limit is not unlimited to begin with.
  void write_to(pid_t process) const;
};

}  // namespace hkc::host
