// hkc-probe: does what each line of its input says, and answers "probe: ok TEXT", "probe: failed TEXT" or,
// if a kernel gave a wrong result, "probe: wrong TEXT".
#include <dlfcn.h>
#include <semaphore.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <sstream>
#include <thread>

#include "src/base/error.h"
#include "tools/probe/allocating_thread.h"
#include "tools/probe/gpu.h"

namespace hkc::probe {
namespace {

// A second thread, which waits in the kernel across checkpoints.
class Echo {
 public:
  Echo() {
    sem_init(&asked_, 0, 0);
    sem_init(&answered_, 0, 0);
    std::thread([this] {
      for (unsigned count = 1; sem_wait(&asked_) == 0; ++count) {
        answer_ = fmt::format("{} pid {}, thread {}", count, getpid(), syscall(SYS_gettid));
        sem_post(&answered_);
      }
    }).detach();
  }

  // How often it has been asked, and its ids.
  std::string ask() {
    sem_post(&asked_);
    sem_wait(&answered_);
    return answer_;
  }

 private:
  sem_t asked_{};
  sem_t answered_{};
  std::string answer_;
};

std::string preloaded_version() {
  void* version = dlsym(RTLD_DEFAULT, "hkc_version");
  if (version == nullptr) fail(error("libhkc.so was not loaded"));
  return reinterpret_cast<const char* (*)()>(version)();
}

std::string obey(const std::string& line) {
  std::istringstream words(line);
  std::string verb;
  words >> verb;
  if (verb == "version") return preloaded_version();
  if (verb == "driver") return describe_driver();
  if (verb == "gpus") return describe_gpus();
  if (verb == "machine") return describe_machine();
  if (verb == "echo") {
    static Echo& echo = *new Echo;
    return echo.ask();
  }
  if (verb == "hooks") {
    check_hooks();
  } else if (verb == "launch") {
    std::string kernel;
    uint32_t ctas = 0;
    uint32_t milliseconds = 0;
    if (!(words >> kernel >> ctas >> milliseconds)) fail(error("usage: launch KERNEL CTAS MILLISECONDS"));
    launch(kernel, ctas, milliseconds);
  } else if (verb == "finish") {
    finish();
  } else if (verb == "allocations") {
    verify_allocations();
  } else if (verb == "allocate") {
    start_allocating_thread();
  } else if (verb == "suspend") {
    leave_gpu_and_return();
  } else {
    fail(error("'{}' means nothing to this program, which is for 'hkc doctor' to run", line));
  }
  return "";
}

std::string answer_to(const std::string& line) {
  try {
    const Result<std::string> answer = attempt([&] { return obey(line); });
    return answer ? "ok " + *answer : "failed " + answer.error().what;
  } catch (const WrongResult& wrong) {
    return "wrong " + wrong.what;
  }
}

// Unbuffered, so that an image holds no input.
void serve() {
  std::string line;
  for (char c = 0; read(STDIN_FILENO, &c, 1) == 1;) {
    if (c != '\n') {
      line += c;
      continue;
    }
    dprintf(STDOUT_FILENO, "probe: %s\n", answer_to(std::exchange(line, {})).c_str());
  }
  end_if_restored();
}

}  // namespace
}  // namespace hkc::probe

int main() { hkc::probe::serve(); }
