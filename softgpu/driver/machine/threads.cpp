#include "softgpu/driver/machine/threads.h"

#include <pthread.h>

#include <thread>
#include <utility>

#include "softgpu/driver/core/controls.h"
#include "softgpu/driver/core/lock.h"
#include "src/base/process/signals_blocked.h"

namespace softgpu::driver {
namespace {

pthread_mutex_t process_mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
pthread_rwlock_t process_rwlock = PTHREAD_RWLOCK_INITIALIZER;

struct RestoreThread {
  bool started = false;
  std::deque<std::function<void()>> requests;
  std::condition_variable bell;
};

void serve_requests() {
  pthread_setname_np(pthread_self(), "softgpu-restore");
  auto& self = immortal<RestoreThread>();
  const Guard guard;
  for (;;) {
    while (self.requests.empty()) sleep_on(self.bell);
    self.requests.front()();
    self.requests.pop_front();
    announce();
  }
}

[[noreturn]] void refuse_for_owner(std::string_view lock) {
  refuse(CUDA_ERROR_OPERATING_SYSTEM,
         std::string(lock) + " of cuCheckpointProcessLock has another owner; has a thread's id changed?");
}

}  // namespace

void on_restore_thread(const std::function<void()>& body) {
  if (controls().checkpoint.on_callers_thread) return body();
  auto& thread = immortal<RestoreThread>();
  if (!thread.started) {
    const hkc::SignalsBlocked blocked;
    std::thread(serve_requests).detach();
    thread.started = true;
  }
  bool done = false;
  std::exception_ptr failure;
  thread.requests.emplace_back([&] {
    try {
      body();
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    done = true;
  });
  thread.bell.notify_one();
  wait_until([&] { return done; });
  if (failure) std::rethrow_exception(failure);
}

void take_process_locks() {
  pthread_mutex_lock(&process_mutex);
  pthread_rwlock_wrlock(&process_rwlock);
}

void check_process_locks() {
  if (pthread_mutex_trylock(&process_mutex) != 0) refuse_for_owner("the recursive mutex");
  pthread_mutex_unlock(&process_mutex);
  bool both_taken = false;
  bool signalled = false;
  const hkc::SignalsBlocked blocked;
  std::thread([&, owner = pthread_self()] {
    both_taken = pthread_mutex_trylock(&process_mutex) != 0 && pthread_rwlock_trywrlock(&process_rwlock) != 0;
    signalled = pthread_kill(owner, 0) == 0;
  }).join();
  if (!both_taken) refuse_for_owner("a lock");
  if (!signalled) refuse(CUDA_ERROR_OPERATING_SYSTEM, "pthread_kill does not find the driver's thread");
}

void release_process_locks() {
  // glibc takes any other thread than the writer for a reader, and reports nothing.
  pthread_rwlock_unlock(&process_rwlock);
  if (pthread_rwlock_trywrlock(&process_rwlock) != 0) refuse_for_owner("the write lock");
  pthread_rwlock_unlock(&process_rwlock);
  if (pthread_mutex_unlock(&process_mutex) != 0) refuse_for_owner("the recursive mutex");
}

}  // namespace softgpu::driver
