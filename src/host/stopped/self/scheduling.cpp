#include "src/host/stopped/self/scheduling.h"

#include <sys/prctl.h>
#include <sys/resource.h>

#include "src/host/stopped/self/outset.h"

namespace hkc::host {

void SavedScheduling::capture() {
  const Outset& given = outset();
  const auto own = [](uint64_t present, uint64_t launchers) {
    return present == launchers ? kLaunchers : present;
  };
  is_bound_ = present_cpus() != given.cpus && sys::call(SYS_sched_getaffinity, 0, sizeof cpus_, &cpus_) > 0;
  priority_ = own(present_priority(), given.priority);
  policy_ = own(present_policy(), given.policy);
  io_priority_ = own(present_io_priority(), given.io_priority);
  timer_slack_ = sys::call(SYS_prctl, PR_GET_TIMERSLACK);
  personality_ = sys::call(SYS_personality, UINT32_MAX);
}

void SavedScheduling::restore() const {
  if (is_bound_) {
    cpu_set_t usable = {};
    sys::call(SYS_sched_getaffinity, 0, sizeof usable, &usable);
    CPU_AND(&usable, &usable, &cpus_);
    if (CPU_EQUAL(&usable, &cpus_)) sys::call(SYS_sched_setaffinity, 0, sizeof cpus_, &cpus_);
  }
  if (policy_ != kLaunchers) {
    const sched_param rank{static_cast<int>(policy_)};
    sys::call(SYS_sched_setscheduler, 0, policy_ >> 32U, &rank);
  }
  // The kernel gives 20 minus the nice value.
  if (priority_ != kLaunchers) sys::call(SYS_setpriority, PRIO_PROCESS, 0, 20 - static_cast<int>(priority_));
  if (io_priority_ != kLaunchers) sys::call(SYS_ioprio_set, kIoPriorityOfThread, 0, io_priority_);
  if (timer_slack_ > 0) sys::call(SYS_prctl, PR_SET_TIMERSLACK, timer_slack_);
  if (personality_ > 0) sys::call(SYS_personality, personality_);
}

}  // namespace hkc::host
