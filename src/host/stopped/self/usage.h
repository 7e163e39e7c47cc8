// The CPU time and other resources that a process used before its restart. The kernel counts from zero again,
// so the hooks add these.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <cstdint>
#include <ctime>

namespace hkc::host {

// In nanoseconds. 0 for a clock that is no CPU clock. An id in `clock` must be the kernel's.
int64_t earlier_cpu_time(clockid_t clock);
// `who` is as for getrusage().
void add_earlier_usage(int who, rusage& usage);
// For the usage of a child that has been waited for.
void add_earlier_usage_of(pid_t seen_pid, rusage& usage);
// For the result of times().
long earlier_ticks();
// In a forked child.
void forget_usage();

// Each is captured and restored on the thread, or in the process, that it describes.
class SavedUsage {
 public:
  // RUSAGE_SELF or RUSAGE_THREAD.
  explicit SavedUsage(int who) : who_(who) {}

  void capture();
  // The process's comes before its threads'.
  void restore() const;

 private:
  int who_;
  int64_t cpu_time_ = 0;
  rusage own_ = {};
  rusage children_ = {};
  long ticks_ = 0;
};

}  // namespace hkc::host
