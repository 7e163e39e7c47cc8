// Calls whose outcome hkc's own threads would change.
#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <cstdlib>

#include "hijack/libc/next.h"
#include "src/host/own_threads.h"
#include "src/host/stopped/process/stop.h"
#include "src/sys/syscall.h"

namespace hkc::hijack {
namespace {

constinit Next<void(void*)> next_pthread_exit("pthread_exit");
constinit Next<int(int)> next_unshare("unshare");
constinit Next<int(int, int)> next_setns("setns");
constinit Next<int(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*)> next_pthread_create(
    "pthread_create");
constinit Next<int(void*, int (*)(void*), void*)> next_thrd_create("thrd_create");
constinit std::atomic<bool> has_made_thread{false};

// glibc takes the stop signal for itself when it makes its first thread.
int after_making_thread(int result) {
  if (result == 0 && !has_made_thread.exchange(true)) host::catch_stop_signal();
  return result;
}

[[gnu::constructor(101)]] void find_functions() { find_all(next_pthread_exit, next_unshare, next_setns); }

}  // namespace

HKC_EXPORT int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*start)(void*),
                              void* argument) noexcept {
  return after_making_thread(next_pthread_create(thread, attributes, start, argument));
}

HKC_EXPORT int thrd_create(void* thread, int (*start)(void*), void* argument) {
  return after_making_thread(next_thrd_create(thread, start, argument));
}

HKC_EXPORT void pthread_exit(void* result) {
  if (sys::own_tid() == sys::own_pid()) host::exit_with_the_apps_last_thread();
  next_pthread_exit(result);
  std::abort();
}

HKC_EXPORT int unshare(int flags) noexcept {
  // These two are for threads that mean to part from the others.
  if (!(flags & ~(CLONE_FS | CLONE_FILES))) return next_unshare(flags);
  const host::WithoutOwnThreads alone;
  return next_unshare(flags);
}

HKC_EXPORT int setns(int fd, int kind) noexcept {
  const host::WithoutOwnThreads alone;
  return next_setns(fd, kind);
}

}  // namespace hkc::hijack
