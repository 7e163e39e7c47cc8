// Scenes with signals. The test gives hkc SIGUSR1 and SIGTERM, which must act as ever inside the job.
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "tests/tree_generator/programs/actor.h"
#include "tests/tree_generator/programs/scenes.h"

namespace random_tree {
namespace {

uint64_t signals_in_use = 0;  // By the scenes that this process is in.
siginfo_t last_caught;

void catch_signal(int, siginfo_t* info, void*) { last_caught = *info; }

sigset_t only(int number) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, number);
  return set;
}

int unused_signal() {
  // While all threads of the root block a claimed signal, it waits for the main one.
  const int claimed = syscall(SYS_gettid) == getpid() ? claimed_signal() : SIGUSR2;
  int number = std::array{claimed, claimed, SIGUSR2, SIGCHLD, SIGRTMIN}[pick(5)];
  while ((signals_in_use >> number & 1) != 0) number = std::max(number + 1, SIGRTMIN);
  return number;
}

int send_signals(const Arguments& arguments) {
  const auto [parent, number, count, unused, unused_too, unused_also] = arguments;
  for (int value = 0; value < count; ++value) {
    interlude();
    if (number != SIGCHLD) must(sigqueue(parent, number, {.sival_int = value}));
  }
  return 0;
}

int await_death(const Arguments& arguments) {
  interlude();
  give(arguments[0]);
  for (;;) pause();
}

}  // namespace

void reset_signals() {
  signals_in_use = 0;
  for (const int number : {SIGUSR1, SIGUSR2, SIGTERM, SIGCHLD, SIGINT}) signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

void pending_signal() {
  const int number = unused_signal();
  const int count = number >= SIGRTMIN ? 3 : 1;
  const bool has_handler = coin();
  note("number " + std::to_string(number) + (has_handler ? " with a handler" : ""));
  signals_in_use ^= 1ULL << number;
  const sigset_t set = only(number);
  sigset_t usual;
  pthread_sigmask(SIG_BLOCK, &set, &usual);
  struct sigaction action{};
  action.sa_sigaction = catch_signal;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  if (has_handler) must(sigaction(number, &action, nullptr));

  const pid_t child = start(send_signals, {getpid(), number, count});
  const bool reaps_early = coin();
  if (reaps_early) expect_end(child);
  interlude();
  for (int value = 0; value < count; ++value) {
    last_caught = {};
    has_handler ? sigsuspend(&usual) : sigwaitinfo(&set, &last_caught);
    expect_equal(last_caught.si_signo, number, "the signal");
    if (number == SIGCHLD) continue;
    expect_equal(last_caught.si_value.sival_int, value, "the signal's value");
    expect_equal(last_caught.si_pid, child, "the signal's sender");
  }
  if (!reaps_early) expect_end(child);
  if (number != SIGCHLD) {
    const timespec now{};
    expect_equal(sigtimedwait(&set, nullptr, &now), -1, "a further signal");
  }
  signal(number, SIG_DFL);
  pthread_sigmask(SIG_SETMASK, &usual, nullptr);
  signals_in_use ^= 1ULL << number;
}

void killed_child() {
  const Cue is_ready;
  const pid_t child = start(await_death, {is_ready.writer});
  take(is_ready.reader);
  interlude();
  const int number = std::array{SIGKILL, claimed_signal(), SIGUSR2}[pick(3)];
  note("number " + std::to_string(number));
  must(kill(child, number));
  step();
  expect_end(child, W_EXITCODE(0, number));
}

void parents_death() {
  const Cue is_ready;
  Cue news;
  const pid_t parent = start_by_fork([&] {
    start_by_fork([&] {
      const sigset_t set = only(SIGUSR2);
      sigprocmask(SIG_BLOCK, &set, nullptr);
      signals_in_use |= 1ULL << SIGUSR2;
      must(prctl(PR_SET_PDEATHSIG, SIGUSR2));
      interlude();
      const timespec now{};
      expect_equal(sigtimedwait(&set, nullptr, &now), -1, "a signal while the parent lives");
      give(is_ready.writer);
      expect_equal(sigwaitinfo(&set, nullptr), SIGUSR2, "the signal of the parent's death");
      give(news.writer);
      return 0;
    });
    take(is_ready.reader);
    interlude();
    return 0;
  });
  close(std::exchange(news.writer, -1));
  take(news.reader);
  expect_end(parent);
  char byte = 0;
  expect_equal(read(news.reader, &byte, 1), 0, "what follows the news");
}

}  // namespace random_tree
