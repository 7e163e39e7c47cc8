// Parents, groups and sessions, and children in every state.
#include <pthread.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <thread>
#include <vector>

#include "tests/trees/programs/shape.h"

namespace shape {
namespace {

void await_event(pid_t child, int event) {
  siginfo_t info{};
  CHECK(waitid(P_PID, child, &info, event | WNOWAIT) == 0);
}

// For a process that has left the launcher's session, whose ids a restart does not keep.
void keeps_its_ids() {
  const pid_t own = getpid();
  const pid_t group = getpgrp();
  const pid_t session = getsid(0);
  wait_for_the_test();
  CHECK(getpid() == own && getpgrp() == group && getsid(0) == session);
}

SHAPE(zombies) {
  const pid_t exited = start([] { _exit(7); });
  const pid_t killed = start([] { raise(SIGUSR2); });
  await_event(exited, WEXITED);
  await_event(killed, WEXITED);
  const pid_t living = start([root = getpid()] {
    const pid_t own = start([] { _exit(9); });
    await_event(own, WEXITED);
    wait_for_the_test();
    int status = 0;
    CHECK(getppid() == root && wait(&status) == own && status == W_EXITCODE(9, 0));
  });
  meet_the_test(1);
  int status = 0;
  CHECK(waitpid(exited, &status, WNOHANG) == exited && status == W_EXITCODE(7, 0));
  CHECK(waitpid(killed, &status, WNOHANG) == killed && status == W_EXITCODE(0, SIGUSR2));
  expect_success(living);
  CHECK(waitpid(-1, nullptr, WNOHANG) == -1 && errno == ECHILD);
}

SHAPE(stopped) {
  const auto stop_above_a_child = [] {
    const pid_t below = start(wait_for_the_test);
    CHECK(setpgid(0, 0) == 0);
    raise(SIGTSTP);
    expect_success(below);
  };
  const pid_t reported = start(stop_above_a_child);
  const pid_t unreported = start(stop_above_a_child);
  CHECK(waitpid(reported, nullptr, WUNTRACED) == reported);
  await_event(unreported, WSTOPPED);
  meet_the_test(2);
  CHECK(waitpid(reported, nullptr, WUNTRACED | WNOHANG) == 0);
  int status = 0;
  CHECK(waitpid(unreported, &status, WUNTRACED | WNOHANG) == unreported && WSTOPSIG(status) == SIGTSTP);
  for (const pid_t child : {reported, unreported}) {
    CHECK(kill(child, SIGCONT) == 0);
    await_event(child, WCONTINUED | WEXITED);
    expect_success(child);
  }
}

// Most of them are stopped before fork has returned in them. One that runs on has ended at once.
SHAPE(stopped_at_birth) {
  std::vector<pid_t> stopped;
  while (stopped.size() < 8) {
    int wire[2];
    CHECK(pipe(wire) == 0);
    char byte = 0;
    stopped.push_back(start([&] { CHECK(read(wire[0], &byte, 1) == 1); }));
    CHECK(kill(stopped.back(), SIGSTOP) == 0);
    await_event(stopped.back(), WSTOPPED);
    CHECK(write(wire[1], &byte, 1) == 1);
  }
  meet_the_test(0);
  for (const pid_t child : stopped) {
    int status = 0;
    CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    CHECK(kill(child, SIGCONT) == 0);
    expect_success(child);
  }
}

SHAPE(sessions) {
  const pid_t leader = start([] {
    CHECK(setsid() == getpid());
    const pid_t first = start([] {
      CHECK(setpgid(0, 0) == 0);
      keeps_its_ids();
    });
    CHECK(setpgid(first, first) == 0);
    const pid_t follower = start([&] {
      CHECK(setpgid(0, first) == 0);
      keeps_its_ids();
    });
    const pid_t gone = start(pause);
    CHECK(setpgid(gone, gone) == 0);
    const pid_t bereft = start(keeps_its_ids);
    const pid_t moved = start([] { wait_for_the_test(); });
    CHECK(setpgid(moved, gone) == 0 && kill(gone, SIGKILL) == 0 && waitpid(gone, nullptr, 0) == gone);
    keeps_its_ids();
    CHECK(getpgid(moved) == gone);
    for (const pid_t child : {first, follower, bereft, moved}) expect_success(child);
  });
  const pid_t plain = start(wait_for_the_test);
  meet_the_test(6);
  CHECK(getpgid(plain) == getpgrp() && getsid(plain) == getsid(0) && getsid(leader) == leader);
  expect_success(leader);
  expect_success(plain);
}

SHAPE(orphans) {
  int results[2];
  CHECK(pipe(results) == 0);
  const auto leave_a_child = [&](bool daemon) {
    expect_success(start([&] {
      if (daemon) CHECK(setsid() > 0);
      start([&] {
        daemon ? keeps_its_ids() : wait_for_the_test();
        CHECK(write(results[1], "+", 1) == 1);
      });
    }));
  };
  leave_a_child(false);
  leave_a_child(true);
  close(results[1]);
  meet_the_test(2);
  CHECK(waitpid(-1, nullptr, WNOHANG) == -1 && errno == ECHILD);
  char byte = 0;
  CHECK(read(results[0], &byte, 1) == 1 && read(results[0], &byte, 1) == 1);
}

SHAPE(subreaper) {
  CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
  expect_success(start([] {
    CHECK(setsid() > 0);
    start(keeps_its_ids);
  }));
  const pid_t late = start([] {
    wait_for_the_test();
    start([] {});
  });
  meet_the_test(2);
  expect_success(late);
  for (int status = -1, left = 2; left > 0; --left) CHECK(wait(&status) > 0 && status == 0);
}

SHAPE(parents_death) {
  int results[2];
  CHECK(pipe(results) == 0);
  const pid_t parent = start([&] {
    start([] {
      CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
      arrive();
      pause();
    });
    wait_for_the_test();
  });
  close(results[1]);
  meet_the_test(2);
  expect_success(parent);
  char byte = 0;
  CHECK(read(results[0], &byte, 1) == 0);
}

SHAPE(threads) {
  const pid_t child = start([] {
    std::thread([] {
      const pid_t own = gettid();
      const pid_t below = start(wait_for_the_test);
      std::thread other(wait_for_the_test);
      wait_for_the_test();
      other.join();
      expect_success(below);
      CHECK(gettid() == own);
      _exit(0);
    }).detach();
    pthread_exit(nullptr);
  });
  meet_the_test(3);
  expect_success(child);
}

void start_in_every_way() {
  expect_success(start([] { expect_success(start([] {})); }));
  expect_success(start([] { execlp("true", "true", nullptr); }));
  char* const arguments[] = {const_cast<char*>("true"), nullptr};
  pid_t spawned = 0;
  CHECK(posix_spawnp(&spawned, "true", nullptr, nullptr, arguments, environ) == 0);
  expect_success(spawned);
  char* const bare[] = {nullptr};
  CHECK(posix_spawnp(&spawned, "true", nullptr, nullptr, arguments, bare) == 0);
  expect_success(spawned);
  CHECK(system("exit 3") == W_EXITCODE(3, 0));  // NOLINT(bugprone-command-processor)
}

// Some process is always in the middle of a fork, an exec or an exit.
SHAPE(churn) {
  std::atomic<bool> ends = false;
  std::thread busy([&] {
    while (!ends) start_in_every_way();
  });
  meet_the_test(0);
  ends = true;
  busy.join();
}

void has_no_unnamed_file() {
  // hkc leaves its own descriptors out of a listing of /proc/self/fd.
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fdinfo")) {
    std::error_code closed;
    const std::filesystem::path link = "/proc/self/fd" / entry.path().filename();
    CHECK(std::filesystem::read_symlink(link, closed).string().find("/#") == std::string::npos);
  }
  usleep(20'000);
}

// Each child lives long enough to be saved with whatever it has inherited.
SHAPE(relay) {
  std::atomic<bool> ends = false;
  std::thread busy([&] {
    for (int living = 0; !ends || living > 0;) {
      for (; living < 12 && !ends; ++living) start(has_no_unnamed_file);
      int status = -1;
      CHECK(wait(&status) > 0 && status == 0);
      --living;
    }
  });
  meet_the_test(0);
  ends = true;
  busy.join();
}

}  // namespace
}  // namespace shape
