// How the kernel schedules a thread, as far as the job has chosen that (outset.h).
#pragma once

#include <sched.h>

#include <cstdint>

namespace hkc::host {

class SavedScheduling {
 public:
  void capture();
  // What the kernel won't allow, such as a CPU that the new job lacks, stays as hkc-restart has it.
  void restore() const;

 private:
  static constexpr uint64_t kLaunchers = UINT64_MAX;

  bool is_bound_ = false;
  cpu_set_t cpus_ = {};
  uint64_t priority_ = kLaunchers;
  uint64_t policy_ = kLaunchers;
  uint64_t io_priority_ = kLaunchers;
  long timer_slack_ = 0;
  long personality_ = 0;
};

}  // namespace hkc::host
