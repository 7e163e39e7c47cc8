#include "src/host/stopped/common/stopped_children.h"

#include <sys/wait.h>

#include "src/host/stopped/common/family.h"
#include "src/ids/ids.h"
#include "src/sys/time.h"

namespace hkc::host {
namespace {

bool has_event(pid_t child, int options) {
  siginfo_t info = {};
  sys::call(SYS_waitid, P_PID, child, &info, options | WNOHANG, 0);
  return info.si_pid != 0;
}

// The time limit is for a checkpoint that was refused before the child had been continued.
void await_stop(pid_t child, bool was_reported) {
  const int64_t deadline = sys::kernel_clock(CLOCK_MONOTONIC) + 2 * sys::kSecond;
  while (!has_event(child, was_reported ? WSTOPPED : WSTOPPED | WNOWAIT) &&
         !has_event(child, WEXITED | WNOWAIT) && sys::kernel_clock(CLOCK_MONOTONIC) < deadline)
    sys::nap(sys::kMillisecond / 5);
}

}  // namespace

void StoppedChildren::note(std::span<const pid_t> children) {
  for (const pid_t child : children) {
    if (facts_of(child).value_or(ProcessFacts{}).is_stopped())
      children_.push_back({ids::as_seen(child), !has_event(child, WSTOPPED | WNOWAIT)});
  }
}

void StoppedChildren::await() const {
  if (children_.empty()) return;
  sys::MappedVector<pid_t> now;
  list_job_children(sys::own_pid(), now);
  for (const pid_t child : now) {
    const Child* noted = std::ranges::find(children_, ids::as_seen(child), &Child::seen_pid);
    if (noted != children_.end()) await_stop(child, noted->was_reported);
  }
}

}  // namespace hkc::host
