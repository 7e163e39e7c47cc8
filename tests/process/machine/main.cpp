// process_machine KIND COMMAND...: runs COMMAND as if on another kind of machine. Status 77 if that can't be
// done.
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <pty.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "src/base/file.h"
#include "src/sys/syscall.h"
#include "tests/support/seccomp.h"

namespace {

using hkc::test::refuse_call;

constexpr int kCannot = 77;

bool set(const char* path, const std::string& text) {
  const hkc::Fd file(open(path, O_WRONLY));
  return static_cast<bool>(hkc::write_all(file.get(), text));
}

bool enter(int kind) {
  const std::string user = fmt::format("{0} {0} 1", getuid());
  const std::string group = fmt::format("{0} {0} 1", getgid());
  return unshare(kind) == 0 || (unshare(CLONE_NEWUSER | kind) == 0 && set("/proc/self/setgroups", "deny") &&
                                set("/proc/self/uid_map", user) && set("/proc/self/gid_map", group));
}

bool boot_long_ago() {
  constexpr int kNewTime = 0x80;
  if (!enter(kNewTime) || !set("/proc/self/timens_offsets", "1 9000000 0\n7 9000000 0\n")) return false;
  const hkc::Fd time(open("/proc/self/ns/time_for_children", O_RDONLY));
  return setns(time.get(), kNewTime) == 0;
}

bool have_free_memory(long kib) {
  return hkc::write_file("meminfo", fmt::format("MemAvailable: {} kB\n", kib)) && enter(CLONE_NEWNS) &&
         mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
         mount("meminfo", "/proc/meminfo", nullptr, MS_BIND, nullptr) == 0;
}

// Where the tests run as one already, there is nothing to add.
bool be_an_ordinary_user(const char* command) {
  constexpr uid_t kNobody = 65534;
  return geteuid() == 0 && setgroups(0, nullptr) == 0 && setgid(kNobody) == 0 && setuid(kNobody) == 0 &&
         access(command, X_OK) == 0;
}

// The caller stays behind, passes SIGUSR1 on, and ends as the child does.
void go_on_in_child() {
  const pid_t child = fork();
  if (child == 0) return static_cast<void>(prctl(PR_SET_PDEATHSIG, SIGKILL));
  sigset_t all;
  sigfillset(&all);
  int status = 0;
  // With sigwaitinfo(), /proc would not show that the signals are blocked.
  const int signals = signalfd(-1, &all, 0);
  for (signalfd_siginfo info = {}; waitpid(child, &status, WNOHANG) != child;) {
    if (read(signals, &info, sizeof info) > 0 && info.ssi_signo == SIGUSR1) kill(child, SIGUSR1);
  }
  _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

void go_on_with_signals_passed() {
  sigset_t all;
  sigset_t mask;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, &mask);
  go_on_in_child();
  sigprocmask(SIG_SETMASK, &mask, nullptr);
}

void copy_until_the_end(int from, int to) {
  char text[4096];
  for (ssize_t size = 0; (size = TEMP_FAILURE_RETRY(read(from, text, sizeof text))) > 0;)
    hkc::write_all(to, {text, static_cast<size_t>(size)}).value();
}

// The command leads a session on a new terminal. The caller types its own input there, prints what the
// terminal shows, and passes SIGUSR1 on.
bool enter_terminal() {
  static pid_t child = 0;
  int terminal = -1;
  child = forkpty(&terminal, nullptr, nullptr, nullptr);
  if (child <= 0) return child == 0;
  signal(SIGUSR1, [](int) { kill(child, SIGUSR1); });
  std::thread(copy_until_the_end, STDIN_FILENO, terminal).detach();
  copy_until_the_end(terminal, STDOUT_FILENO);
  int status = 0;
  waitpid(child, &status, 0);
  _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

// As in Docker, pids start from 1, and there are no capabilities. SIGUSR1 stays blocked, since the command
// may not be ready for it.
bool enter_container(int pids_to_skip) {
  sigset_t all;
  sigset_t mask;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, &mask);
  if (!enter(CLONE_NEWNS | CLONE_NEWPID)) return false;
  go_on_in_child();
  if (mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
      mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr) != 0 ||
      !set("/proc/sys/kernel/ns_last_pid", std::to_string(1 + pids_to_skip)))
    return false;
  go_on_in_child();
  for (int capability = 0; capability < 64; ++capability) {
    if (capability != CAP_DAC_OVERRIDE) prctl(PR_CAPBSET_DROP, capability);
  }
  hkc::test::forbid_namespaces();
  sigaddset(&mask, SIGUSR1);
  return sigprocmask(SIG_SETMASK, &mask, nullptr) == 0;
}

// No PAGEMAP_SCAN, close_range, PR_SET_MM or PR_GET_TID_ADDRESS.
void be_a_small_kernel() {
  refuse_call(SYS_ioctl, ENOTTY, 1, 0xffff, 'f' << 8 | 16);
  refuse_call(436, ENOSYS);
  for (const int option : {PR_SET_MM, PR_GET_TID_ADDRESS}) refuse_call(SYS_prctl, EINVAL, 0, ~0U, option);
}

}  // namespace

int main(int, char** argv) {
  const std::string_view kind = argv[1];
  if (kind == "booted_long_ago" && !boot_long_ago()) return kCannot;
  if (kind == "with_namespaces" && !enter(CLONE_NEWNS)) return kCannot;
  if (kind == "short_of_memory" && !have_free_memory(1000)) return kCannot;
  if (kind.starts_with("free_mib=") && !have_free_memory(1024 * std::stol(argv[1] + kind.find('=') + 1)))
    return kCannot;
  if (kind == "ordinary_user" && !be_an_ordinary_user(argv[2])) return kCannot;
  if (kind.starts_with("container=") && !enter_container(std::stoi(argv[1] + kind.find('=') + 1)))
    return kCannot;
  if (kind == "child") go_on_with_signals_passed();
  if (kind == "terminal" && !enter_terminal()) return kCannot;
  if (kind == "small_kernel") be_a_small_kernel();
  if (kind == "no_namespaces" || kind == "small_kernel") hkc::test::forbid_namespaces();
  // This program stands for the launcher, even where it has libhkc preloaded.
  unsetenv("_HKC_OUTSET");
  hkc::sys::call(SYS_execve, argv[2], argv + 2, environ);
  execvp(argv[2], argv + 2);
  return 127;
}
