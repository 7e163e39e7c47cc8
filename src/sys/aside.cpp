#include "src/sys/aside.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cerrno>

#include "src/sys/mapped_vector.h"
#include "src/sys/signals.h"
#include "src/sys/syscall.h"

namespace hkc::sys {
namespace {

struct AsideTask {
  int (*work)(const void*);
  const void* context;
  int result = EINTR;
};

int run_aside_task(void* argument) {
  // It must not hold the app's files and their locks once the app has been killed.
  call(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
  AsideTask& task = *static_cast<AsideTask*>(argument);
  task.result = task.work(task.context);
  return 0;
}

}  // namespace

int run_aside(int (*work)(const void*), const void* context) {
  constexpr size_t kStackSize = 256 << 10;
  MappedVector<char> stack;
  if (!stack.resize(kStackSize)) return ENOMEM;

  const int callers_errno = errno;
  const SignalSet before = set_signal_mask(kAllSignals);
  AsideTask task{work, context};
  // With no exit signal, the app gets no SIGCHLD, and its wait() doesn't see the task.
  const int pid = clone(run_aside_task, stack.end(), CLONE_VM | CLONE_VFORK, &task);
  if (pid < 0) task.result = errno;
  if (pid > 0) call(SYS_wait4, pid, nullptr, __WCLONE, nullptr);
  set_signal_mask(before);
  errno = callers_errno;
  return task.result;
}

}  // namespace hkc::sys
