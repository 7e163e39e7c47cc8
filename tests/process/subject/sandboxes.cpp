// Programs that shut themselves in.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>

#include "tests/process/subject/case.h"

namespace subject {
namespace {

enum class Way { prctl, all_threads, without_libc };

void forbid(uint32_t call, uint32_t action, Way way) {
  std::array<sock_filter, 4> steps{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                    BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 1), BPF_STMT(BPF_RET, action),
                                    BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)}};
  const sock_fprog program{steps.size(), steps.data()};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  long result = SYS_seccomp;
  if (way == Way::prctl) result = prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
  if (way == Way::all_threads)
    result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program);
  if (way == Way::without_libc)
    asm volatile("syscall"
                 : "+a"(result)
                 : "D"(SECCOMP_SET_MODE_FILTER), "S"(0), "d"(&program)
                 : "rcx", "r11", "memory");
  CHECK(result == 0);
}

bool is_forbidden(long call) { return syscall(call, 0, 0, 0) == -1 && errno == EDOM; }

}  // namespace

CASE(own_filters) {
  forbid(SYS_getcpu, SECCOMP_RET_ERRNO | EDOM, Way::all_threads);
  std::thread([] {
    forbid(SYS_sysinfo, SECCOMP_RET_ERRNO | EDOM, Way::prctl);
    forbid(SYS_ptrace, SECCOMP_RET_KILL_PROCESS, Way::prctl);
    std::thread([] {
      await_checkpoint();
      CHECK(is_forbidden(SYS_getcpu) && is_forbidden(SYS_sysinfo));
    }).join();
    CHECK(is_forbidden(SYS_sysinfo));
  }).join();
  CHECK(is_forbidden(SYS_getcpu) && !is_forbidden(SYS_sysinfo));
}

CASE(sandbox) {
  const std::string kind = argument();
  if (kind == "deadly") forbid(SYS_gettid, SECCOMP_RET_KILL_PROCESS, Way::prctl);
  if (kind == "deadly_for_all") forbid(SYS_poll, SECCOMP_RET_KILL_PROCESS, Way::all_threads);
  if (kind == "unseen") forbid(SYS_getcpu, SECCOMP_RET_ERRNO | EDOM, Way::without_libc);
  if (kind == "namespace") CHECK(unshare(CLONE_NEWUSER | CLONE_NEWUTS) == 0);
  if (kind == "before_exec") {
    forbid(SYS_getcpu, SECCOMP_RET_ERRNO | EDOM, Way::prctl);
    execl("/proc/self/exe", "subject", "sandbox", "none", nullptr);
  }
  await_checkpoint();
}

}  // namespace subject
