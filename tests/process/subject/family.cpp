// The ids that the processes of a job have for each other, and the locks that they share.
#include <sys/wait.h>

#include <filesystem>
#include <functional>

#include "tests/process/subject/case.h"

namespace subject {
namespace {

struct Relations {
  pid_t own = getpid();
  pid_t parent = getppid();
  pid_t group = getpgrp();
  pid_t session = getsid(0);

  bool operator==(const Relations&) const = default;
};

template <class T>
T* shared() {
  return new (map(kPage, MAP_SHARED | MAP_ANONYMOUS)) T{};
}

void await(const std::function<bool()>& condition) {
  while (!condition()) usleep(500);
}

pid_t child_that(const std::function<void()>& body) {
  const pid_t child = fork();
  if (child != 0) return child;
  body();
  _exit(0);
}

int status_of(pid_t target, pid_t child) {
  int status = -1;
  CHECK(waitpid(target, &status, 0) == child);
  return status;
}

// Returns once the child has done `prepare`.
pid_t sleeping_child(const std::function<void()>& prepare = [] {}) {
  auto* is_ready = shared<std::atomic<bool>>();
  const pid_t child = child_that([&] {
    prepare();
    *is_ready = true;
    for (;;) pause();
  });
  await([&] { return is_ready->load(); });
  return child;
}

std::atomic<pid_t> signalled_child = 0;

// The call is a jump, so its return address is that of the handler.
[[gnu::optimize("O2")]] void end_child(int) { kill(signalled_child, SIGKILL); }
[[gnu::optimize("O2")]] void end_child_with_info(int, siginfo_t*, void*) { kill(signalled_child, SIGKILL); }

}  // namespace

CASE(family_keeps_its_ids) {
  const Relations root;
  auto* is_over = shared<std::atomic<bool>>();
  auto* started = shared<std::atomic<int>>();
  const auto check_later = [&] {
    const Relations before;
    ++*started;
    await([&] { return is_over->load(); });
    CHECK(Relations() == before);
  };
  sigset_t greeting;
  sigemptyset(&greeting);
  sigaddset(&greeting, SIGRTMIN);
  sigprocmask(SIG_BLOCK, &greeting, nullptr);

  const pid_t plain = child_that([&] {
    check_later();
    CHECK(getpgrp() == root.group && getpgid(root.own) == root.group && kill(getppid(), SIGRTMIN) == 0);
  });
  const pid_t of_session = child_that([&] {
    CHECK(setsid() == getpid());
    const pid_t grandchild = child_that(check_later);
    ++*started;
    CHECK(status_of(grandchild, grandchild) == 0);
  });
  const pid_t leader = sleeping_child([] { CHECK(setpgid(0, 0) == 0); });
  const pid_t follower = sleeping_child([&] { CHECK(setpgid(0, leader) == 0); });
  const pid_t zombie = child_that([] { _exit(7); });
  siginfo_t info = {};
  CHECK(waitid(P_PID, zombie, &info, WEXITED | WNOWAIT) == 0);
  await([&] { return *started == 3; });
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe");

  await_checkpoint();
  CHECK(getpid() == root.own && getpgrp() == root.group && getsid(0) == root.session);
  CHECK(getsid(of_session) == of_session && getpgid(follower) == leader);
  CHECK(std::filesystem::read_symlink("/proc/" + std::to_string(leader) + "/exe") == program);
  *is_over = true;
  CHECK(sigwaitinfo(&greeting, &info) == SIGRTMIN && info.si_pid == plain);
  CHECK(status_of(plain, plain) == 0 && status_of(-of_session, of_session) == 0);
  CHECK(status_of(zombie, zombie) == W_EXITCODE(7, 0));
  const pid_t late = sleeping_child([&] { CHECK(getppid() == root.own && setpgid(0, leader) == 0); });
  CHECK(killpg(leader, SIGKILL) == 0);
  for (const pid_t child : {leader, follower, late}) CHECK(status_of(child, child) == SIGKILL);
}

CASE(family_shares_locks) {
  auto* mutex = shared<pthread_mutex_t>();
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ERRORCHECK);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  CHECK(pthread_mutex_init(mutex, &attributes) == 0);
  const pid_t holder = sleeping_child([&] { CHECK(pthread_mutex_lock(mutex) == 0); });
  const pid_t waiter = child_that([&] {
    CHECK(pthread_mutex_lock(mutex) == EOWNERDEAD && pthread_mutex_consistent(mutex) == 0);
    CHECK(pthread_mutex_unlock(mutex) == 0);
  });
  await_checkpoint();
  CHECK(pthread_mutex_trylock(mutex) == EBUSY && pthread_mutex_unlock(mutex) == EPERM);
  CHECK(kill(holder, SIGKILL) == 0 && status_of(holder, holder) == SIGKILL && status_of(waiter, waiter) == 0);
  CHECK(pthread_mutex_lock(mutex) == 0);
}

// SIGUSR1 is one that hkc has claimed.
CASE(handlers_signal_children) {
  const pid_t children[] = {sleeping_child(), sleeping_child()};
  await_checkpoint();
  struct sigaction action = {};
  action.sa_sigaction = end_child_with_info;
  action.sa_flags = SA_SIGINFO;
  CHECK(sigaction(SIGALRM, &action, nullptr) == 0 && signal(SIGUSR1, end_child) != SIG_ERR);
  for (const pid_t child : children) {
    signalled_child = child;
    CHECK(raise(child == children[0] ? SIGALRM : SIGUSR1) == 0 && status_of(child, child) == SIGKILL);
  }
}

// The argument says what the root makes for itself. Otherwise its launcher has made it a group's leader.
CASE(signals_its_group) {
  const std::string made = argument();
  if (made == "group") CHECK(setpgid(0, 0) == 0);
  if (made == "session") CHECK(setsid() == getpid());
  const Relations before;
  CHECK(before.group == before.own);
  const pid_t first = sleeping_child();
  const pid_t second = sleeping_child([] { signal(SIGALRM, SIG_IGN); });
  signal(SIGALRM, SIG_IGN);
  signal(SIGVTALRM, SIG_IGN);
  await_checkpoint();
  CHECK(getpgrp() == before.group && getsid(0) == before.session && getpgid(first) == before.group);
  CHECK(kill(-before.own, SIGALRM) == 0 && status_of(-before.own, first) == SIGALRM);
  CHECK(kill(0, SIGVTALRM) == 0 && status_of(0, second) == SIGVTALRM);
}

}  // namespace subject
