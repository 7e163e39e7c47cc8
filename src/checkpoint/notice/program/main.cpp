// hkc-watch PID FOLDER COMMAND runs HKC_WATCH's command for a job's root until it succeeds, and then asks the
// root for its last checkpoint. It ends when the root's control channel does. The libhkc.so of any earlier
// release may start this program, so its arguments and its variables can't change.
#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <sstream>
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

std::vector<const char*> commands_environment() {
  std::vector<const char*> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (std::string_view(*entry).starts_with(kWatchEntryPrefix))
      entries.push_back(*entry + kWatchEntryPrefix.size());
  }
  entries.push_back(nullptr);
  return entries;
}

// Whatever the command has left running, in any group or session, comes to this process as a subreaper. One
// that can't be ended must not keep the command from being run again.
void end_leftovers(pid_t shell) {
  constexpr int kMostRounds = 20;
  kill(-shell, SIGKILL);
  for (int round = 0; round < kMostRounds; ++round) {
    pid_t ended = 0;
    while ((ended = waitpid(-1, nullptr, WNOHANG)) > 0) {
    }
    if (ended < 0) return;
    const Result<std::string> listed = read_file("/proc/thread-self/children");
    std::istringstream children(listed ? *listed : "");
    for (pid_t child = 0; children >> child;) kill(child, SIGKILL);
    std::this_thread::sleep_for(5ms);
  }
}

class Watch {
 public:
  Watch(const std::string& pid, std::string command, const std::string& keys)
      : root_{std::stoi(pid), control::Address::of(keys.substr(0, kKeyLength)),
              keys.substr(kKeyLength, kKeyLength)},
        command_(std::move(command)) {
    const auto sign_of_life = control::Address::of(keys.substr(2 * kKeyLength));
    if (bind(socket_.get(), sign_of_life.get(), sign_of_life.size) != 0)
      fail(os_error("can't make a socket"));
  }

  void run(const char* folder) {
    if (chdir(folder) != 0) warn(os_error("HKC_WATCH's command can't be run in {}", folder).what);
    // To the command itself, a mistake of syntax would be one more failure.
    const std::optional<int> checked = run_shell("-nc");
    if (checked > 0 && WIFEXITED(*checked)) warn_once("the shell can't run HKC_WATCH's command (bad syntax)");
    for (bool goes_on = checked.has_value(); goes_on;) {
      const std::optional<int> status = run_shell("-c");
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
  std::optional<int> run_shell(const char* option) {
    const pid_t shell = start_shell(option);
    int status = SIGKILL;
    if (shell < 0) return status;
    bool has_root = true;
    while (has_root && waitpid(shell, &status, WNOHANG) == 0) has_root = pause(kGlance);
    end_leftovers(shell);
    return has_root ? std::optional(status) : std::nullopt;
  }

  // In a process group of its own, with no signal blocked or ignored.
  pid_t start_shell(const char* option) {
    const char* const arguments[] = {"/bin/sh", option, "--", command_.c_str(), nullptr};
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
                                    const_cast<char**>(environment_.data()));
    posix_spawnattr_destroy(&attributes);
    if (failure == 0) return shell;
    warn_once(with_os_error("can't start /bin/sh for HKC_WATCH", failure).what);
    return -1;
  }

  void warn(const std::string& text) const {
    static_cast<void>(control::Call::send(root_, control::Verb::warn, text));
  }

  void warn_once(const std::string& text) {
    if (!std::exchange(has_warned_, true)) warn(text);
  }

  const control::Endpoint root_;
  const std::string command_;
  const std::vector<const char*> environment_ = commands_environment();
  const Fd socket_{socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  const Fd probe_{socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  bool has_warned_ = false;
};

int run(int argc, char** argv) {
  const char* keys = std::getenv(kWatchKeysVariable);
  if (argc != 4 || keys == nullptr || std::strlen(keys) != 3 * kKeyLength) {
    log_error("hkc-watch is started by libhkc.so, and is of no use by itself");
    return 2;
  }
  std::signal(SIGCHLD, SIG_DFL);  // If the app ignores it, no status could be had.
  setsid();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const Status done = attempt([&] {
    close_the_apps_files();
    Watch(argv[1], argv[3], keys).run(argv[2]);
  });
  return done ? 0 : 1;
}

}  // namespace
}  // namespace hkc::checkpoint

int main(int argc, char** argv) { return hkc::checkpoint::run(argc, argv); }
