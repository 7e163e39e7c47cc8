#include <dlfcn.h>
#include <sched.h>
#include <sys/wait.h>

#include "tests/process/subject/case.h"

namespace subject {
namespace {

template <class Body>
int status_of_child(Body body) {
  const pid_t child = fork();
  if (child == 0) _exit(body());
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child);
  return status;
}

}  // namespace

CASE(starts_processes) {
  for (const bool last : {false, true}) {
    // NOLINTNEXTLINE(bugprone-command-processor)
    CHECK(WEXITSTATUS(std::system("exit 3")) == 3);
    CHECK(WEXITSTATUS(status_of_child([] { return execlp("sh", "sh", "-c", "exit $0", "4", nullptr); })) ==
          4);
    CHECK(WTERMSIG(status_of_child([] { return raise(SIGUSR1); })) == SIGUSR1);
    CHECK(wait(nullptr) == -1 && errno == ECHILD);
    if (!last) await_checkpoint();
  }
}

// Like CLONE_NEWUSER, this fails with EINVAL in a process with several threads.
CASE(unshares) {
  CHECK(unshare(CLONE_VM) == 0 || errno != EINVAL);
  await_checkpoint();
  CHECK(unshare(CLONE_VM) == 0 || errno != EINVAL);
}

CASE(execs_again_and_again) {
  const int left = std::stoi(argument());
  if (left == 40) say("ready");
  usleep(left * 100);
  if (left > 0)
    execl("/proc/self/exe", "again", "execs_again_and_again", std::to_string(left - 1).c_str(), nullptr);
  CHECK(left == 0);
}

CASE(live_child) {
  FILE* child = popen("exec cat", "w");  // NOLINT(bugprone-command-processor)
  CHECK(child != nullptr);
  await_checkpoint();
  CHECK(pclose(child) == 0);
}

CASE(loaded_driver) {
  void* driver = dlopen(argument(), RTLD_NOW);
  CHECK(driver != nullptr);
  // With no GPU this fails, but only after starting the thread that answers, and its pipes.
  reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"))(0);
  const auto state_of = reinterpret_cast<int (*)(int, int*)>(dlsym(driver, "cuCheckpointProcessGetState"));
  const auto ask = [&] {
    int state = -1;
    const int result = state_of(getpid(), &state);
    return std::pair(result, state);
  };
  const auto before = ask();
  await_checkpoint();
  CHECK(ask() == before);
  say("answer " + std::to_string(before.first) + " " + std::to_string(before.second));
}

}  // namespace subject
