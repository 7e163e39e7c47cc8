// Resource limits, and the process's other small settings.
#pragma once

#include <sys/resource.h>

#include <cstdint>

namespace hkc::host {

class SavedAttributes {
 public:
  void capture();
  // A limit that the app set comes back, as far as the new hard limit allows. One that it inherited is the
  // higher of the old and the new, so that a job can be restarted with more room.
  void restore() const;
  // After any change of user, which resets it.
  void restore_dumpable() const;

 private:
  rlimit limits_[RLIM_NLIMITS] = {};
  bool limit_is_own_[RLIM_NLIMITS] = {};  // The job has set it, and not its launcher.
  uint64_t break_ = 0;
  uint64_t permitted_registers_ = 0;
  int subreaper_ = 0;
  long dumpable_ = 1;
  long no_huge_pages_ = 0;
  long write_or_execute_ = 0;
  long barriers_ = 0;  // The commands of membarrier() by which it has registered.
  uint64_t oom_score_ = 0;
};

}  // namespace hkc::host
