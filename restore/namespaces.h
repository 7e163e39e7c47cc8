// The namespaces in which an app gets its pid, its thread ids and its monotonic clock back, without root.
#pragma once

#include <sys/types.h>

#include "src/base/error.h"
#include "src/host/records/process.h"

namespace hkc::restore {

class Namespaces {
 public:
  // Like fork(), with the child as the first process of new pid and mount namespaces, and of a user namespace
  // unless the caller is privileged. -1 where that is not allowed. A user namespace would hide the user's
  // other groups, so one who has any gets none if the app `can_do_without`.
  pid_t fork_init(bool can_do_without);
  // In that child: keeps the user's own ids, and mounts a /proc that shows the new pids.
  Status furnish() const;
  uint32_t hand_over_flags() const;

 private:
  uid_t user_ = 0;
  gid_t group_ = 0;
  bool own_users_ = false;
};

// The next process or thread gets the id after `last`.
Status set_last_pid(pid_t last);

// Lets the monotonic clocks go on from these times, where the kernel has time namespaces. Needs one thread.
void continue_clocks(int64_t monotonic_ns, int64_t boottime_ns);

}  // namespace hkc::restore
