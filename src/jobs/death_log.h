// Which of a job's processes have died of a signal since `hkc run --resume` last started it.
//
// Only the parent sees such a death, and by the time the job ends it has become any status at all: torchrun
// exits 1 for a killed rank, and `train | tee` exits 0. So whoever waits for a child appends a line to the
// file .JOB.deaths in HKC_DIR. The root adds one for each checkpoint, which puts the two in order without a
// clock.
//
// The file exists only while `hkc run` waits for the job. Without it, notes are dropped.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string_view>
#include <vector>

#include "src/sys/text.h"

namespace hkc::jobs {

struct Death {
  pid_t pid = 0;  // As the job sees it.
  int signal = 0;
  uint64_t last_checkpoint_ns = 0;  // The created_ns of this start's last checkpoint before it, or 0.
};

// Whether the signal means a crash, or a kill as by the OOM killer. The others are how programs end each
// other.
bool is_violent(int signal);

class DeathLog {
 public:
  DeathLog(std::string_view folder, std::string_view job) : path_("{}/.{}.deaths", folder, job) {}

  // These are safe in a signal handler, and leave errno alone.
  void note_death(pid_t pid, int signal) const;
  // Before a process of the job sends SIGKILL. `target` is as for kill().
  void note_kill(pid_t target) const;
  void note_checkpoint(uint64_t created_ns) const;

  // For `hkc run`.
  void begin() const;
  // The deaths that the job has not caused itself, oldest first.
  std::vector<Death> read() const;
  void end() const;

 private:
  void append(std::string_view line) const;

  sys::FixedText<4096> path_;
};

}  // namespace hkc::jobs
