#include "src/host/stopped/process/children.h"

#include <sys/wait.h>

#include <cerrno>

#include "src/sys/mapped_vector.h"
#include "src/sys/proc.h"
#include "src/sys/syscall.h"
#include "src/sys/text.h"

namespace hkc::host {
namespace {

// Like wait(), this passes over hkc's writers, which are clones with no exit signal.
bool can_wait_for(idtype_t type, pid_t pid) {
  siginfo_t info = {};
  return sys::call(SYS_waitid, type, pid, &info, WEXITED | WNOHANG | WNOWAIT, 0) != -ECHILD;
}

// 0 if the kernel does not list children.
pid_t find_child() {
  sys::MappedVector<pid_t> tids;
  sys::MappedVector<char> text;
  sys::list_threads(tids);
  for (const pid_t tid : tids) {
    for (std::string_view pids = sys::read_thread_file(tid, "children", text); !pids.empty();) {
      if (const pid_t pid = sys::take_number(pids); pid && can_wait_for(P_PID, pid)) return pid;
    }
  }
  return 0;
}

}  // namespace

bool check_no_children(Refusal& refusal) {
  if (!can_wait_for(P_ALL, 0)) return true;
  const char* advice = "ask again once the program has waited for it";
  const pid_t child = find_child();
  if (!child) return refusal.because(advice, "a child process cannot be saved");
  char buffer[32];
  std::string_view name = sys::read_proc(sys::FixedText<32>("/proc/{}/comm", child).c_str(), buffer);
  return refusal.because(advice, "child process {} ({}) cannot be saved", child, sys::take_line(name));
}

}  // namespace hkc::host
