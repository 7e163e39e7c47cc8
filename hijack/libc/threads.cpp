// Calls whose outcome hkc's own threads would change.
#include <pthread.h>
#include <sched.h>

#include <cstdlib>

#include "hijack/libc/next.h"
#include "src/host/own_threads.h"
#include "src/host/stopped/self/sandbox.h"
#include "src/sys/syscall.h"

namespace hkc::hijack {
namespace {

constinit Next<void(void*)> next_pthread_exit("pthread_exit");
constinit Next<int(int)> next_unshare("unshare");
constinit Next<int(int, int)> next_setns("setns");

}  // namespace

HKC_EXPORT void pthread_exit(void* result) {
  if (sys::own_tid() == sys::own_pid()) host::exit_with_the_apps_last_thread();
  next_pthread_exit(result);
  std::abort();
}

HKC_EXPORT int unshare(int flags) noexcept {
  // These two are for threads that mean to part from the others.
  if (!(flags & ~(CLONE_FS | CLONE_FILES))) return next_unshare(flags);
  host::expect_other_namespaces();
  const host::WithoutOwnThreads alone;
  return next_unshare(flags);
}

HKC_EXPORT int setns(int fd, int kind) noexcept {
  host::expect_other_namespaces();
  const host::WithoutOwnThreads alone;
  return next_setns(fd, kind);
}

}  // namespace hkc::hijack
