// Which job a process belongs to. A job is its *root*, the process that the user started, and all that
// descend from it.
//
// The mark is the soft RLIMIT_LOCKS, which Linux has not enforced since 2.4. Every descendant inherits it at
// no cost, through any exec and any environment, and keeps it as an orphan. One system call reads another
// process's. All pids here are the kernel's own.
#pragma once

#include <sys/types.h>

#include <cstdint>

namespace hkc::sys {

class JobMark {
 public:
  // The unit of the start time in /proc/PID/stat.
  static constexpr int64_t kTickNs = 10'000'000;

  // These are empty for a process of no job, and for one that is gone or another user's.
  static JobMark own() { return of(0); }
  static JobMark of(pid_t pid);

  // Makes the caller the root of a new job. It has no mark afterwards if its hard limit is in the way.
  static void begin_job();
  // For hkc's own helpers, which are no part of the job that starts them.
  static void leave_job();

  JobMark() = default;
  explicit operator bool() const { return value_ != 0; }
  bool operator==(const JobMark&) const = default;
  // No two jobs have the same one until the machine is booted again.
  uint64_t value() const { return value_; }

  // Gives the caller this mark.
  void adopt() const;
  // 0 if the root has ended, or is out of sight.
  pid_t live_root() const;
  bool is_root(pid_t pid) const { return value_ != 0 && root() == pid; }
  // When the job began. The children that the root had by then began in an earlier tick.
  uint64_t start_ticks() const;

 private:
  explicit JobMark(uint64_t value) : value_(value) {}
  pid_t root() const;

  uint64_t value_ = 0;
};

}  // namespace hkc::sys
