// hkc-watch PID COMMAND runs HKC_WATCH's command for a job's root until it succeeds, and then asks the root
// for its last checkpoint. It ends when the root's control channel does. The libhkc.so of any earlier release
// may start this program, so its arguments and its variable can't change.
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <thread>

#include "src/base/directory.h"
#include "src/base/log.h"
#include "src/checkpoint/notice/watcher.h"

namespace hkc::checkpoint {
namespace {

using namespace std::chrono_literals;
using control::kKeyLength;

constexpr auto kGlance = 50ms;
constexpr auto kBetweenRuns = 1s;
constexpr auto kAfterARefusal = 5s;

// Whoever waits for the app to close a pipe must not wait for this process.
void close_the_apps_files() {
  for (const std::string& name : list_directory("/proc/self/fd").value()) close(std::stoi(name));
  for (int fd = 0; fd >= 0 && fd < STDERR_FILENO;) fd = open("/dev/null", O_RDWR);
}

// That with which the root was started, less the preload.
std::vector<std::string> environment_of(const std::string& pid) {
  const Result<std::string> text = read_file("/proc/" + pid + "/environ");
  std::vector<std::string> entries;
  for (size_t at = 0; text && at < text->size();) {
    const std::string entry = text->c_str() + at;
    if (!entry.empty() && !entry.starts_with("LD_PRELOAD=")) entries.push_back(entry);
    at += entry.size() + 1;
  }
  return entries;
}

class Watch {
 public:
  Watch(const std::string& pid, std::string command, const std::string& keys)
      : root_{std::stoi(pid), control::Address::of(keys.substr(0, kKeyLength)),
              keys.substr(kKeyLength, kKeyLength)},
        command_(std::move(command)),
        environment_(environment_of(pid)) {
    const auto sign_of_life = control::Address::of(keys.substr(2 * kKeyLength));
    if (bind(socket_.get(), sign_of_life.get(), sign_of_life.size) != 0)
      fail(os_error("can't make a socket"));
  }

  void run() {
    for (bool goes_on = true; goes_on;) {
      const std::optional<int> status = run_command();
      if (!status) return;
      if (*status == 0) {
        const Result<control::Call> call = control::Call::send(root_, control::Verb::notice);
        if (call) static_cast<void>(call->await([] {}));
      } else if (WIFEXITED(*status) && (WEXITSTATUS(*status) == 126 || WEXITSTATUS(*status) == 127)) {
        warn_once(fmt::format("the shell can't run HKC_WATCH's command (status {})", WEXITSTATUS(*status)));
      }
      goes_on = pause(*status == 0 ? kAfterARefusal : kBetweenRuns);
    }
  }

 private:
  // Returns whether the root is still there.
  bool pause(std::chrono::milliseconds time) const {
    for (; time > 0ms; time -= kGlance) {
      if (connect(probe_.get(), root_.address.get(), root_.address.size) != 0 && errno == ECONNREFUSED)
        return false;
      std::this_thread::sleep_for(kGlance);
    }
    return true;
  }

  // Its status as from waitpid(), or nothing if the root has gone meanwhile.
  std::optional<int> run_command() {
    const pid_t shell = start_shell();
    int status = SIGKILL;
    while (shell > 0 && waitpid(shell, &status, WNOHANG) == 0) {
      if (pause(kGlance)) continue;
      kill(-shell, SIGKILL);
      return std::nullopt;
    }
    return status;
  }

  // In a process group of its own, with no signal blocked or ignored.
  pid_t start_shell() {
    std::vector<const char*> environment;
    environment.reserve(environment_.size() + 1);
    for (const std::string& entry : environment_) environment.push_back(entry.c_str());
    environment.push_back(nullptr);
    const char* const arguments[] = {"/bin/sh", "-c", command_.c_str(), nullptr};
    sigset_t none;
    sigset_t all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);
    pid_t shell = -1;
    const int failure = posix_spawn(&shell, arguments[0], nullptr, &attributes, const_cast<char**>(arguments),
                                    const_cast<char**>(environment.data()));
    posix_spawnattr_destroy(&attributes);
    if (failure == 0) return shell;
    warn_once(with_os_error("can't start /bin/sh for HKC_WATCH", failure).what);
    return -1;
  }

  void warn_once(const std::string& text) {
    if (!std::exchange(has_warned_, true))
      static_cast<void>(control::Call::send(root_, control::Verb::warn, text));
  }

  const control::Endpoint root_;
  const std::string command_;
  const std::vector<std::string> environment_;
  const Fd socket_{socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  const Fd probe_{socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  bool has_warned_ = false;
};

int run(int argc, char** argv) {
  const char* keys = std::getenv(kWatchKeysVariable);
  if (argc != 3 || keys == nullptr || std::strlen(keys) != 3 * kKeyLength) {
    log_error("hkc-watch is started by libhkc.so, and is of no use by itself");
    return 2;
  }
  std::signal(SIGCHLD, SIG_DFL);  // If the app ignores it, no status could be had.
  setsid();
  const Status done = attempt([&] {
    close_the_apps_files();
    Watch(argv[1], argv[2], keys).run();
  });
  return done ? 0 : 1;
}

}  // namespace
}  // namespace hkc::checkpoint

int main(int argc, char** argv) { return hkc::checkpoint::run(argc, argv); }
