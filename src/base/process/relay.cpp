#include "src/base/process/relay.h"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdint>

namespace hkc {
namespace {

// Lets this one signal act on the process. The system calls are direct, as glibc refuses signals 32 and 33.
void let_signal_act(int number) {
  const uint64_t one = uint64_t{1} << (number - 1);
  kill(getpid(), number);
  syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &one, nullptr, sizeof one);
  syscall(SYS_rt_sigprocmask, SIG_BLOCK, &one, nullptr, sizeof one);
}

}  // namespace

void relay_signal(pid_t child, int number, int code, sigval value) {
  // The terminal signals the whole foreground group, but tells only a session's leader that it has hung up.
  const bool child_has_it =
      code == SI_KERNEL && getpgid(child) == getpgrp() && !(number == SIGHUP && getsid(0) == getpid());
  if (code == SI_QUEUE) {
    sigqueue(child, number, value);
  } else if (!child_has_it) {
    kill(child, number);
  }
  // By the same signal, which stops no process that has no shell to start it again.
  if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU) let_signal_act(number);
}

void end_like(int wait_status) {
  if (WIFEXITED(wait_status)) _exit(WEXITSTATUS(wait_status));
  const int number = WTERMSIG(wait_status);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  const uint64_t default_action[4] = {};  // The kernel's struct sigaction.
  syscall(SYS_rt_sigaction, number, default_action, nullptr, sizeof(uint64_t));
  let_signal_act(number);
  _exit(128 + number);
}

}  // namespace hkc
