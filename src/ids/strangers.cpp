#include "src/ids/strangers.h"

#include <climits>

#include "src/ids/ids.h"
#include "src/sys/io.h"
#include "src/sys/job_mark.h"
#include "src/sys/proc.h"
#include "src/sys/text.h"

namespace hkc::ids {
namespace {

pid_t parent_by_proc(pid_t pid) {
  char buffer[512];
  return static_cast<pid_t>(sys::number_after(
      sys::read_proc(sys::FixedText<32>("/proc/{}/status", pid).c_str(), buffer), "\nPPid:"));
}

// The mark of a process that runs as another user can't be read, and a job within the job has its own.
bool is_in_job(pid_t pid) {
  const sys::JobMark own = sys::JobMark::own();
  for (; pid > 0; pid = parent_by_proc(pid)) {
    if (sys::JobMark::of(pid) == own) return true;
  }
  return false;
}

long group_of(pid_t pid) { return sys::call(SYS_getpgid, pid); }

bool is_strangers_group(pid_t group) {
  if (group == group_of(0) || sys::call(SYS_kill, -group, 0) == -ESRCH) return false;
  if (group_of(group) == group && is_in_job(group)) return false;
  bool has_member = false;
  sys::for_each_name("/proc", [&](std::string_view name) {
    const auto pid = static_cast<pid_t>(sys::to_number(name));
    has_member = has_member || (pid != 0 && group_of(pid) == group && is_in_job(pid));
  });
  return !has_member;
}

}  // namespace

bool is_stranger(pid_t real) {
  if (real == 0 || real == -1 || real == INT_MIN) return false;
  return real < 0 ? is_strangers_group(-real) : !is_in_job(real) && group_of(real) >= 0;
}

bool signal_roots_old_group(pid_t seen_target, int signal) {
  const IdPair group = numbering().launchers().group;
  if (group.seen == 0 || as_real(group.seen) == group.real ||
      (seen_target != 0 && seen_target != -group.seen))
    return false;
  const bool is_own = group_of(0) == group.real;
  const sys::JobMark own = sys::JobMark::own();
  if (!own.is_root(as_real(group.seen)) ||
      !(seen_target == 0 ? is_own : numbering().is_launchers_group(group.seen)))
    return false;
  // The caller comes last, since the signal may end it.
  sys::for_each_name("/proc", [&, self = sys::own_pid()](std::string_view name) {
    const auto pid = static_cast<pid_t>(sys::to_number(name));
    if (pid != 0 && pid != self && group_of(pid) == group.real && is_in_job(pid))
      sys::call(SYS_kill, pid, signal);
  });
  if (is_own) sys::call(SYS_kill, sys::own_pid(), signal);
  return true;
}

}  // namespace hkc::ids
