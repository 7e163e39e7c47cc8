// Scenes about the states of processes, their parents, groups, sessions and threads.
#include <poll.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>
#include <utility>

#include "tests/tree_generator/programs/actor.h"
#include "tests/tree_generator/programs/scenes.h"

namespace random_tree {
namespace {

void expect_event(pid_t child, int options, int code, int status, Place place = Place::current()) {
  siginfo_t event{};
  must(waitid(P_PID, child, &event, options), place);
  expect_equal(event.si_pid, code == 0 ? 0 : child, "the event's process", place);
  expect_equal(event.si_code, code, "the event's code", place);
  expect_equal(event.si_status, status, "the event's status", place);
}

bool is_readable(int fd) {
  pollfd waiting{fd, POLLIN, 0};
  return must(poll(&waiting, 1, 0)) == 1;
}

int end_so(const Arguments& arguments) {
  if (pick(4) == 0) coin() ? start_session() : join_group(0);
  interlude();
  if (arguments[1] != 0) raise(arguments[1]);
  return arguments[0];
}

// Either stops itself, or waits for a cue, during which it is stopped.
int be_stopped(const Arguments& arguments) {
  const auto [stops_itself, cue, answer, unused, unused_too, unused_also] = arguments;
  interlude();
  stops_itself ? static_cast<void>(raise(SIGSTOP)) : (give(answer), take(cue));
  give(answer);
  interlude();
  take(cue);
  return 0;
}

// Its group's signal is blocked from before it joins.
int be_in_group(const Arguments& arguments) {
  const auto [leader, has_joined, leaves_early, cue, unused, unused_too] = arguments;
  sigset_t wanted;
  sigemptyset(&wanted);
  sigaddset(&wanted, SIGURG);
  sigprocmask(SIG_BLOCK, &wanted, nullptr);
  join_group(leader);
  give(has_joined);
  if (leaves_early) return take(cue), 0;
  interlude();
  give(has_joined);
  expect_equal(sigwaitinfo(&wanted, nullptr), SIGURG, "the group's signal");
  return 0;
}

int await_cue(const Arguments& arguments) {
  interlude();
  take(arguments[0]);
  step();
  return 0;
}

// A child from before stays in the old session.
int lead_session(const Arguments&) {
  const Cue cue;
  const pid_t early = coin() ? start(await_cue, {cue.reader}) : 0;
  start_session();
  move_house();
  interlude();
  interlude();
  give(cue.writer);
  if (early == 0) return 0;
  expect_end(early);
  return 0;
}

pid_t own_tid() { return static_cast<pid_t>(syscall(SYS_gettid)); }

// Does `work` while it holds a lock that knows its owner.
void with_lock(int kind, const std::function<void()>& work) {
  pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
  pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
  const pid_t tid = own_tid();
  kind == 0 ? pthread_mutex_lock(&mutex) : pthread_rwlock_wrlock(&rwlock);
  work();
  expect_equal(own_tid(), tid, "the thread's id");
  expect_equal(kind == 0 ? pthread_mutex_unlock(&mutex) : pthread_rwlock_unlock(&rwlock), 0, "unlocking");
  expect_equal(pthread_rwlock_trywrlock(&rwlock), 0, "locking again");
}

}  // namespace

void zombie() {
  const int number = std::array{0, 0, SIGKILL, SIGINT}[pick(4)];
  const int code = number == 0 ? pick(256) : 0;
  const pid_t child = start(end_so, {code, number});
  expect_event(child, WEXITED | WNOWAIT, number == 0 ? CLD_EXITED : CLD_KILLED, number + code);
  const pid_t its_group = getpgid(child);
  interlude();
  if (its_group == child) expect_equal(getpgid(child), child, "the zombie's group");
  expect_end(child, W_EXITCODE(code, number));
}

void stopped_child() {
  const Cue cue;
  const Cue answer;
  const bool stops_itself = coin();
  const pid_t child = start(be_stopped, {stops_itself, cue.reader, answer.writer});
  if (!stops_itself) take(answer.reader), must(kill(child, SIGSTOP));
  const bool is_reported = coin();
  expect_event(child, is_reported ? WSTOPPED : WSTOPPED | WNOWAIT, CLD_STOPPED, SIGSTOP);
  if (!stops_itself) give(cue.writer);
  interlude();
  expect(!is_readable(answer.reader), "the child stays stopped");
  expect_event(child, WSTOPPED | WCONTINUED | WNOHANG, is_reported ? 0 : CLD_STOPPED,
               is_reported ? 0 : SIGSTOP);
  must(kill(child, SIGCONT));
  take(answer.reader);
  step();
  give(cue.writer);
  expect_end(child);
}

// The orphan acts only once its parent is gone, since the kernel hangs up on a group that becomes an orphan
// while it has a stopped member.
void orphan() {
  const Cue is_alone;
  Cue news;
  const bool adopts = pick(4) == 0;
  int adopted_before = 0;
  prctl(PR_GET_CHILD_SUBREAPER, &adopted_before);
  if (adopts) note("adopted"), must(prctl(PR_SET_CHILD_SUBREAPER, 1));
  const pid_t grandparent = getpid();
  const pid_t parent = start_by_fork([&] {
    if (coin()) coin() ? start_session() : join_group(0);
    start_by_fork([&] {
      forget_parent();
      take(is_alone.reader);
      if (pick(3) == 0) coin() ? start_session() : join_group(0);
      interlude();
      interlude();
      if (adopts) expect_equal(getppid(), grandparent, "the adoptive parent");
      const pid_t pid = getpid();
      must(write(news.writer, &pid, sizeof pid));
      return 5;
    });
    step();
    return 0;
  });
  close(std::exchange(news.writer, -1));
  expect_event(parent, WEXITED | WNOWAIT, CLD_EXITED, 0);
  const bool reaps_early = coin();
  if (reaps_early) expect_end(parent);
  give(is_alone.writer);
  interlude();
  pid_t pid = 0;
  expect_equal(read(news.reader, &pid, sizeof pid), sizeof pid, "the size of the orphan's news");
  expect_equal(read(news.reader, &pid, sizeof pid), 0, "what follows the orphan's news");
  if (!reaps_early) expect_end(parent);
  if (adopts) expect_end(pid, W_EXITCODE(5, 0));
  must(prctl(PR_SET_CHILD_SUBREAPER, adopted_before));
}

// The leader may be alive, a zombie or gone.
void group() {
  const Cue cue;
  const Cue leaders_news;
  const Cue members_news;
  const int leaders_fate = pick(3);
  const pid_t leader = start(be_in_group, {0, leaders_news.writer, leaders_fate != 0, cue.reader});
  take(leaders_news.reader);
  const pid_t member = start(be_in_group, {leader, members_news.writer});
  take(members_news.reader);
  give(cue.writer);
  if (leaders_fate == 2) expect_end(leader);
  interlude();
  if (leaders_fate == 0) take(leaders_news.reader);
  take(members_news.reader);
  expect_equal(getpgid(member), leader, "the member's group");
  must(kill(-leader, SIGURG));
  expect_end(member);
  if (leaders_fate != 2) expect_end(leader);
}

void session() {
  const pid_t child = start(lead_session, {});
  interlude();
  expect_end(child);
}

// One thread acts, and the others wait, with every signal blocked.
void threads() {
  const Cue cue;
  sigset_t all;
  sigset_t usual;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &usual);
  std::vector<std::thread> waiters(1 + pick(3));
  for (std::thread& waiter : waiters) waiter = std::thread(with_lock, pick(2), [&] { take(cue.reader); });
  const auto act = [&, kind = pick(2)] {
    pthread_sigmask(SIG_SETMASK, &usual, nullptr);
    with_lock(kind, [] { interlude(), interlude(); });
  };
  coin() ? act() : std::thread(act).join();
  pthread_sigmask(SIG_SETMASK, &usual, nullptr);
  for (size_t count = 0; count < waiters.size(); ++count) give(cue.writer);
  for (std::thread& waiter : waiters) waiter.join();
}

}  // namespace random_tree
