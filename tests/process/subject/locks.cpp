// Locks that hold their owner's thread id.
#include <dlfcn.h>
#include <link.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <threads.h>

#include <algorithm>
#include <clocale>
#include <deque>
#include <filesystem>
#include <functional>
#include <random>

#include "tests/process/subject/case.h"

namespace subject {
namespace {

struct MutexKind {
  int type;
  bool is_robust;
  bool inherits_priority;
  bool is_shared;
};

std::vector<MutexKind> mutex_kinds() {
  std::vector<MutexKind> kinds;
  for (const int type : {PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_RECURSIVE, PTHREAD_MUTEX_ERRORCHECK}) {
    for (int bits = 0; bits < 8; ++bits)
      kinds.push_back({type, (bits & 1) != 0, (bits & 2) != 0, (bits & 4) != 0});
  }
  return kinds;
}

pthread_mutex_t* make_mutex(const MutexKind& kind) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_settype(&attributes, kind.type);
  pthread_mutexattr_setrobust(&attributes, kind.is_robust ? PTHREAD_MUTEX_ROBUST : PTHREAD_MUTEX_STALLED);
  pthread_mutexattr_setprotocol(&attributes,
                                kind.inherits_priority ? PTHREAD_PRIO_INHERIT : PTHREAD_PRIO_NONE);
  pthread_mutexattr_setpshared(&attributes,
                               kind.is_shared ? PTHREAD_PROCESS_SHARED : PTHREAD_PROCESS_PRIVATE);
  auto* mutex = reinterpret_cast<pthread_mutex_t*>(
      map(kPage, MAP_ANONYMOUS | (kind.is_shared ? MAP_SHARED : MAP_PRIVATE)));
  CHECK(pthread_mutex_init(mutex, &attributes) == 0);
  return mutex;
}

timespec in_an_hour() { return {time(nullptr) + 3600, 0}; }

// Returns once the new thread sleeps in a futex.
std::thread waiting_thread(const std::function<void()>& body) {
  std::atomic<long> tid = 0;
  std::thread thread([&tid, body] {
    tid = syscall(SYS_gettid);
    body();
  });
  while (tid == 0) usleep(100);
  const std::string stat = "/proc/self/task/" + std::to_string(tid) + "/stat";
  while (contents_of(stat).find(") S ") == std::string::npos) usleep(100);
  return thread;
}

void join_all(std::vector<std::thread>& threads) {
  for (std::thread& thread : threads) thread.join();
}

// The caller has just got it. If it is robust, it is left to the next one as that of a dead thread.
void use_and_leave(pthread_mutex_t* mutex, const MutexKind& kind, int result) {
  CHECK(result == 0 || (result == EOWNERDEAD && kind.is_robust && pthread_mutex_consistent(mutex) == 0));
  if (kind.type == PTHREAD_MUTEX_RECURSIVE)
    CHECK(pthread_mutex_trylock(mutex) == 0 && pthread_mutex_unlock(mutex) == 0);
  if (kind.type == PTHREAD_MUTEX_ERRORCHECK) CHECK(pthread_mutex_lock(mutex) == EDEADLK);
  if (!kind.is_robust) CHECK(pthread_mutex_unlock(mutex) == 0);
}

void load_something() {
  void* library = dlopen("libresolv.so.2", RTLD_NOW);
  CHECK(library != nullptr && dlclose(library) == 0);
}

}  // namespace

CASE(mutexes_with_waiters) {
  std::vector<std::pair<pthread_mutex_t*, MutexKind>> mutexes;
  std::vector<std::thread> waiters;
  std::atomic<bool> is_given_up = false;
  for (const MutexKind& kind : mutex_kinds()) {
    pthread_mutex_t* mutex = mutexes.emplace_back(make_mutex(kind), kind).first;
    CHECK(pthread_mutex_lock(mutex) == 0);
    for (const bool is_timed : {false, true}) {
      waiters.push_back(waiting_thread([=, &is_given_up] {
        const timespec deadline = in_an_hour();
        const int result = is_timed ? pthread_mutex_timedlock(mutex, &deadline) : pthread_mutex_lock(mutex);
        CHECK(is_given_up);
        use_and_leave(mutex, kind, result);
      }));
    }
  }
  await_checkpoint();
  is_given_up = true;
  for (const auto& [mutex, kind] : mutexes) {
    if (kind.type == PTHREAD_MUTEX_RECURSIVE)
      CHECK(pthread_mutex_lock(mutex) == 0 && pthread_mutex_unlock(mutex) == 0);
    CHECK(pthread_mutex_unlock(mutex) == 0);
  }
  join_all(waiters);
  for (const auto& [mutex, kind] : mutexes)
    CHECK(pthread_mutex_trylock(mutex) == (kind.is_robust ? EOWNERDEAD : 0));
}

// They have been signalled, and wait to have the mutex again.
CASE(conditions_with_waiters) {
  std::deque<pthread_cond_t> conditions;
  std::vector<pthread_mutex_t*> mutexes;
  std::vector<std::thread> waiters;
  for (const MutexKind& kind : mutex_kinds()) {
    pthread_mutex_t* mutex = mutexes.emplace_back(make_mutex(kind));
    pthread_cond_t* condition = &conditions.emplace_back(pthread_cond_t PTHREAD_COND_INITIALIZER);
    waiters.push_back(waiting_thread([=] {
      CHECK(pthread_mutex_lock(mutex) == 0 && pthread_cond_wait(condition, mutex) == 0);
      CHECK(pthread_mutex_unlock(mutex) == 0);
    }));
    while (mutex->__data.__lock != 0 || condition->__data.__wrefs < 8) usleep(100);
    CHECK(pthread_mutex_lock(mutex) == 0 && pthread_cond_signal(condition) == 0);
    while (mutex->__data.__lock != 2 && (mutex->__data.__lock & FUTEX_WAITERS) == 0) usleep(100);
  }
  await_checkpoint();
  for (pthread_mutex_t* mutex : mutexes) CHECK(pthread_mutex_unlock(mutex) == 0);
  join_all(waiters);
}

CASE(many_locks_held) {
  std::mt19937 chance(1);
  std::vector<pthread_mutex_t> mutexes(3000, PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP);
  std::vector<int> depths(mutexes.size());
  for (int step = 0; step < 20'000; ++step) {
    const size_t which = chance() % mutexes.size();
    const bool takes = depths[which] == 0 || chance() % 3 == 0;
    CHECK((takes ? pthread_mutex_lock : pthread_mutex_unlock)(&mutexes[which]) == 0);
    depths[which] += takes ? 1 : -1;
  }
  // Memory that was a lock, and only looks like one now; and a lock that has gone while it was held.
  pthread_mutex_t reused = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
  CHECK(pthread_mutex_lock(&reused) == 0);
  const pthread_mutex_t as_held = reused;
  CHECK(pthread_mutex_unlock(&reused) == 0);
  reused = as_held;
  pthread_mutex_t* gone = make_mutex({PTHREAD_MUTEX_RECURSIVE, false, false, false});
  CHECK(pthread_mutex_lock(gone) == 0 && mprotect(gone, kPage, PROT_NONE) == 0);
  mtx_t standard;
  CHECK(mtx_init(&standard, mtx_recursive) == thrd_success && mtx_lock(&standard) == thrd_success);
  pthread_rwlock_t written = PTHREAD_RWLOCK_INITIALIZER;
  CHECK(pthread_rwlock_wrlock(&written) == 0);
  std::vector<std::thread> waiters;
  for (const auto take : {pthread_rwlock_rdlock, pthread_rwlock_wrlock})
    waiters.push_back(
        waiting_thread([&, take] { CHECK(take(&written) == 0 && pthread_rwlock_unlock(&written) == 0); }));

  await_checkpoint();
  for (size_t which = 0; which < mutexes.size(); ++which) {
    for (; depths[which] > 0; --depths[which]) CHECK(pthread_mutex_unlock(&mutexes[which]) == 0);
    CHECK(pthread_mutex_unlock(&mutexes[which]) == EPERM);
  }
  CHECK(reused.__data.__owner == as_held.__data.__owner && mtx_unlock(&standard) == thrd_success);
  CHECK(pthread_rwlock_rdlock(&written) == EDEADLK && pthread_rwlock_unlock(&written) == 0);
  join_all(waiters);
  CHECK(pthread_rwlock_trywrlock(&written) == 0);
}

// Called by the constructor of process_plugin.
extern "C" [[gnu::visibility("default")]] void while_loading() {
  static std::thread other;
  other = waiting_thread(load_something);
  dl_iterate_phdr([](dl_phdr_info*, size_t, void*) { return await_checkpoint(), 1; }, nullptr);
  load_something();
  other.detach();
}

// In a child, since the root's own thread would wait for the loader before a checkpoint.
CASE(inside_the_loader) {
  if (const pid_t child = fork()) {
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    return;
  }
  const auto plugin =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("libprocess_plugin.so");
  CHECK(dlopen(plugin.c_str(), RTLD_NOW) != nullptr);
  std::thread([] {
    load_something();
    dl_iterate_phdr([](dl_phdr_info*, size_t, void*) { return 0; }, nullptr);
  }).join();
  _exit(0);
}

// The threads are stopped anywhere in the lock functions, in the program's calls and in glibc's own.
CASE(busy_locks) {
  std::atomic<bool> is_over = false;
  std::vector<std::thread> threads;
  const auto repeat = [&](const std::function<void()>& step) {
    threads.emplace_back([&is_over, step] {
      while (!is_over) step();
      step();
    });
  };
  for (const MutexKind& kind : {MutexKind{PTHREAD_MUTEX_RECURSIVE, false, false, false},
                                {PTHREAD_MUTEX_ERRORCHECK, true, false, false},
                                {PTHREAD_MUTEX_NORMAL, false, true, false}}) {
    pthread_mutex_t* mutex = make_mutex(kind);
    repeat([mutex] { CHECK(pthread_mutex_lock(mutex) == 0 && pthread_mutex_unlock(mutex) == 0); });
  }
  pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
  repeat([&] { CHECK(pthread_rwlock_trywrlock(&lock) == 0 && pthread_rwlock_unlock(&lock) == 0); });
  repeat([] { dl_iterate_phdr([](dl_phdr_info*, size_t, void*) { return 1; }, nullptr); });
  repeat([] { CHECK(std::setlocale(LC_NUMERIC, "C") != nullptr); });
  await_checkpoint();
  is_over = true;
  join_all(threads);
  std::thread([] {
    dl_iterate_phdr([](dl_phdr_info*, size_t, void*) { return 1; }, nullptr);
    CHECK(std::setlocale(LC_NUMERIC, "C") != nullptr);
  }).join();
}

CASE(thread_timers) {
  static std::atomic<int> fired = 0;
  const auto fire_once = [] {
    sigevent event = {};
    event.sigev_notify = SIGEV_THREAD;
    event.sigev_notify_function = [](sigval) { ++fired; };
    timer_t timer = nullptr;
    const itimerspec soon = {{}, {0, 1000}};
    const int before = fired;
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 && timer_settime(timer, 0, &soon, nullptr) == 0);
    while (fired == before) usleep(100);
  };
  fire_once();
  await_checkpoint();
  fire_once();
}

CASE(own_pi_futex) {
  int word = 0;
  CHECK(syscall(SYS_futex, &word, FUTEX_LOCK_PI_PRIVATE, 0, nullptr) == 0);
  await_checkpoint();
  CHECK(syscall(SYS_futex, &word, FUTEX_UNLOCK_PI_PRIVATE) == 0);
}

}  // namespace subject
