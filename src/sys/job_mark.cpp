#include "src/sys/job_mark.h"

#include <sys/resource.h>
#include <sys/wait.h>

#include "src/sys/syscall.h"
#include "src/sys/time.h"

namespace hkc::sys {
namespace {

// From the top: the bits 01, 40 bits of start time, and 22 of the root's pid.
constexpr unsigned kTagShift = 62;
constexpr unsigned kPidBits = 22;
constexpr uint64_t kTag = uint64_t{1} << kTagShift;

rlimit lock_limit_of(pid_t pid) {
  rlimit limit = {};
  call(SYS_prlimit64, pid, RLIMIT_LOCKS, 0, &limit);
  return limit;
}

void set_soft_lock_limit(uint64_t value) {
  const rlimit limit = {value, lock_limit_of(0).rlim_max};
  call(SYS_prlimit64, 0, RLIMIT_LOCKS, &limit, 0);
}

bool has_children() {
  siginfo_t child;
  return call(SYS_waitid, P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT, 0) == 0;
}

}  // namespace

JobMark JobMark::of(pid_t pid) {
  const uint64_t value = lock_limit_of(pid).rlim_cur;
  return JobMark(value >> kTagShift == 1 ? value : 0);
}

void JobMark::begin_job() {
  uint64_t ticks = kernel_clock(CLOCK_BOOTTIME) / kTickNs;
  if (has_children()) {
    for (++ticks; static_cast<uint64_t>(kernel_clock(CLOCK_BOOTTIME) / kTickNs) < ticks;) nap(kMillisecond);
  }
  set_soft_lock_limit(kTag | ticks << kPidBits | own_pid());
}

void JobMark::leave_job() {
  if (own()) set_soft_lock_limit(lock_limit_of(0).rlim_max);
}

void JobMark::adopt() const {
  if (value_ != 0) set_soft_lock_limit(value_);
}

pid_t JobMark::root() const { return static_cast<pid_t>(value_ & ((uint64_t{1} << kPidBits) - 1)); }

pid_t JobMark::live_root() const { return value_ != 0 && of(root()) == *this ? root() : 0; }

uint64_t JobMark::start_ticks() const { return (value_ & ~kTag) >> kPidBits; }

}  // namespace hkc::sys
