// The ids of processes and threads, through every call that takes or gives one.
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <climits>
#include <filesystem>
#include <functional>
#include <set>

#include "tests/process/subject/case.h"

namespace subject {
namespace {

using std::to_string;
namespace fs = std::filesystem;

constexpr long kPidfdOpen = 434;

pid_t thread_id() { return static_cast<pid_t>(syscall(SYS_gettid)); }

std::atomic<pid_t> last_sender = 0;

void note_senders_of(int signal) {
  struct sigaction action = {};
  action.sa_sigaction = [](int, siginfo_t* info, void*) { last_sender = info->si_pid; };
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  struct sigaction installed = {};
  CHECK(sigaction(signal, &action, nullptr) == 0 && sigaction(signal, nullptr, &installed) == 0);
  CHECK(installed.sa_sigaction == action.sa_sigaction);
}

void expect_sender(pid_t pid, long result) {
  CHECK(result == 0);
  while (last_sender == 0) usleep(100);
  CHECK(last_sender.exchange(0) == pid);
}

sigset_t blocked(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
  return set;
}

void check_signals(pid_t pid, pid_t other_thread) {
  note_senders_of(SIGALRM);
  for (const int signal : {SIGUSR2, SIGALRM}) {
    expect_sender(pid, kill(pid, signal));
    expect_sender(pid, raise(signal));
    expect_sender(pid, sigqueue(pid, signal, {}));
    expect_sender(pid, syscall(SYS_tgkill, pid, other_thread, signal));
  }
  const sigset_t waited_for = blocked(SIGRTMIN);
  siginfo_t info = {};
  CHECK(sigwaitinfo(&waited_for, &info) == SIGRTMIN && info.si_pid == pid);
  signalfd_siginfo record = {};
  const int fd = signalfd(-1, &waited_for, 0);
  CHECK(raise(SIGRTMIN) == 0 && read(fd, &record, sizeof record) == sizeof record);
  CHECK(static_cast<pid_t>(record.ssi_pid) == pid);

  sigevent event = {};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = SIGRTMIN;
  event._sigev_un._tid = pid;
  timer_t timer = nullptr;
  const itimerspec soon = {{}, {0, 1000}};
  CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 && timer_settime(timer, 0, &soon, nullptr) == 0);
  CHECK(sigwaitinfo(&waited_for, nullptr) == SIGRTMIN);
}

// Each setting is made by id, and read back without one.
void check_settings(pid_t pid, pid_t tid) {
  const int nice = std::min(getpriority(PRIO_PROCESS, 0) + 1, 19);
  CHECK(setpriority(PRIO_PROCESS, tid, nice) == 0 && getpriority(PRIO_PROCESS, 0) == nice);
  CHECK(getpriority(PRIO_PROCESS, tid) == nice);
  const sched_param none = {};
  CHECK(sched_setscheduler(tid, SCHED_BATCH, &none) == 0 && sched_getscheduler(0) == SCHED_BATCH);
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  CPU_SET(sched_getcpu(), &cpus);
  CHECK(sched_setaffinity(tid, sizeof cpus, &cpus) == 0);
  for (const pid_t id : {0, tid})
    CHECK(sched_getaffinity(id, sizeof cpus, &cpus) == 0 && CPU_COUNT(&cpus) == 1);
  rlimit limit = {};
  getrlimit(RLIMIT_MSGQUEUE, &limit);
  limit.rlim_cur = 1234;
  CHECK(prlimit(pid, RLIMIT_MSGQUEUE, &limit, nullptr) == 0);
  CHECK(getrlimit(RLIMIT_MSGQUEUE, &limit) == 0 && limit.rlim_cur == 1234);
}

void check_descriptors(pid_t pid) {
  int ends[2];
  ucred peer = {};
  socklen_t size = sizeof peer;
  CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  CHECK(getsockopt(ends[0], SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.pid == pid);
  f_owner_ex owner = {};
  CHECK(fcntl(ends[0], F_SETOWN, pid) == 0 && fcntl(ends[0], F_GETOWN) == pid);
  CHECK(fcntl(ends[0], F_GETOWN_EX, &owner) == 0 && owner.pid == pid);

  const int on = 1;
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(ucred))] = {};
  char letter = 'x';
  iovec text = {&letter, 1};
  msghdr message = {nullptr, 0, &text, 1, control, sizeof control, 0};
  cmsghdr* part = CMSG_FIRSTHDR(&message);
  *part = {CMSG_LEN(sizeof(ucred)), SOL_SOCKET, SCM_CREDENTIALS};
  std::memcpy(CMSG_DATA(part), &peer, sizeof peer);
  CHECK(setsockopt(ends[1], SOL_SOCKET, SO_PASSCRED, &on, sizeof on) == 0 &&
        sendmsg(ends[0], &message, 0) == 1);
  CHECK(recvmsg(ends[1], &message, 0) == 1 && std::memcmp(CMSG_DATA(part), &peer, sizeof peer) == 0);

  const int file = memfd_create("locked", 0);
  struct flock lock = {F_WRLCK, SEEK_SET, 0, 0, 0};
  CHECK(fcntl(file, F_SETLK, &lock) == 0 && fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_pid == pid);
  if (const long handle = syscall(kPidfdOpen, pid, 0); handle < 0) CHECK(errno == ENOSYS || errno == EPERM);
}

void check_proc(pid_t pid, pid_t tid, const fs::path& program) {
  const std::string own = "/proc/" + to_string(pid);
  CHECK(fs::read_symlink("/proc/self") == to_string(pid) && fs::canonical("/proc/self/fd") == own + "/fd");
  CHECK(contents_of(own + "/task/" + to_string(tid) + "/comm") == "other\n");
  CHECK(contents_of("/proc/self/task/" + to_string(tid) + "/stat").starts_with(to_string(tid) + " (other) "));
  CHECK(contents_of(own + "/status").find("\nPid:\t" + to_string(pid) + "\n") != std::string::npos);
  FILE* stream = std::fopen("/proc/self/stat", "r");
  char start[16] = {};
  CHECK(std::fgets(start, sizeof start, stream) != nullptr &&
        std::string(start).starts_with(to_string(pid) + " ("));
  CHECK(std::fclose(stream) == 0);
  DIR* threads = opendir((own + "/task").c_str());
  std::set<std::string> names;
  while (const dirent* entry = readdir(threads)) {
    CHECK(faccessat(dirfd(threads), entry->d_name, F_OK, 0) == 0);
    names.insert(entry->d_name);
  }
  CHECK(names.contains(to_string(pid)) && names.contains(to_string(tid)));
  dirent** entries = nullptr;
  CHECK(scandir("/proc/self/task", &entries, nullptr, nullptr) == static_cast<int>(names.size()));
  for (size_t index = 0; index < names.size(); ++index) CHECK(names.contains(entries[index]->d_name));
  char target[PATH_MAX] = {};
  CHECK(readlinkat(open(own.c_str(), O_RDONLY), "exe", target, sizeof target - 1) > 0 && program == target);
  const int plugin = open((program.parent_path() / "libprocess_plugin.so").c_str(), O_RDONLY);
  // With RTLD_NOLOAD, a library that is found gives no error.
  for (const std::string& name :
       {std::string("$ORIGIN/libprocess_plugin.so"), own + "/fd/" + to_string(plugin)})
    CHECK(dlopen(name.c_str(), RTLD_NOW | RTLD_NOLOAD) == nullptr && dlerror() == nullptr);
  for (const fs::path& link :
       std::vector<fs::path>{"/proc/self/exe", "/proc/thread-self/exe", own + "/exe"}) {
    CHECK(fs::is_symlink(link) && fs::read_symlink(link) == program && fs::canonical(link) == program);
    struct stat opened = {};
    CHECK(fstat(open(link.c_str(), O_RDONLY), &opened) == 0);
    CHECK(static_cast<uintmax_t>(opened.st_size) == fs::file_size(program));
  }
}

// The child says who it and its parent are, and then waits to be killed.
void check_child(const std::function<pid_t(int)>& start) {
  int ends[2];
  CHECK(pipe(ends) == 0);
  const pid_t child = start(ends[1]);
  close(ends[1]);
  char said[64] = {};
  CHECK(child > 0 && read(ends[0], said, sizeof said) > 0);
  close(ends[0]);
  CHECK(said == to_string(child) + " " + to_string(getpid()));
  CHECK(contents_of("/proc/" + to_string(child) + "/stat").find(" " + to_string(getpid()) + " ") !=
        std::string::npos);
  CHECK(getpgid(child) == child && killpg(child, SIGKILL) == 0);
  siginfo_t info = {};
  CHECK(waitid(P_PID, child, &info, WEXITED | WNOWAIT) == 0 && info.si_pid == child);
  CHECK(waitpid(-child, nullptr, 0) == child && kill(child, 0) != 0);
}

[[noreturn]] void introduce(int fd) {
  const std::string text = to_string(getpid()) + " " + to_string(getppid());
  CHECK(setpgid(getpid(), getpid()) == 0 && getpgrp() == getpid() && write(fd, text.data(), text.size()) > 0);
  for (;;) pause();
}

void check_children() {
  const auto introducing = [](long child, int fd) {
    if (child == 0) introduce(fd);
    return static_cast<pid_t>(child);
  };
  check_child([&](int fd) { return introducing(fork(), fd); });
  check_child([&](int fd) { return introducing(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0), fd); });
  check_child([](int fd) {
    return clone([](void* given) -> int { introduce(*static_cast<int*>(given)); },
                 map(64 * kPage) + 64 * kPage, SIGCHLD, &fd);
  });
  for (const bool spawns : {false, true}) {
    check_child([&](int fd) {
      const std::string number = to_string(fd);
      const char* words[] = {"again", "introduces_itself", number.c_str(), nullptr};
      char** const arguments = const_cast<char**>(words);
      pid_t child = 0;
      if (spawns)
        return posix_spawn(&child, "/proc/self/exe", nullptr, nullptr, arguments, environ) == 0 ? child : -1;
      child = vfork();  // NOLINT(bugprone-unsafe-functions): it is what is tested.
      if (child == 0) _exit(execv("/proc/self/exe", arguments));
      return child;
    });
  }
}

std::string output_of(const std::string& command) {
  FILE* shell = popen(command.c_str(), "r");  // NOLINT(bugprone-command-processor)
  char line[256] = {};
  CHECK(shell != nullptr && std::fread(line, 1, sizeof line - 1, shell) > 0 && pclose(shell) == 0);
  return line;
}

}  // namespace

CASE(introduces_itself) { introduce(std::stoi(argument())); }

CASE(keeps_its_ids) {
  const pid_t pid = getpid();
  const fs::path program = fs::read_symlink("/proc/self/exe");
  note_senders_of(SIGUSR2);
  blocked(SIGRTMIN);
  CHECK(sigqueue(pid, SIGRTMIN, {}) == 0);
  std::atomic<pid_t> tid = 0;
  std::atomic<bool> is_over = false;
  std::thread other([&] {
    pthread_setname_np(pthread_self(), "other");
    tid = thread_id();
    while (!is_over) usleep(1000);
    CHECK(thread_id() == tid && getpid() == pid);
    check_settings(pid, tid);
  });
  while (tid == 0) usleep(100);
  clockid_t clocks[2];
  CHECK(clock_getcpuclockid(pid, &clocks[0]) == 0 &&
        pthread_getcpuclockid(other.native_handle(), &clocks[1]) == 0);
  const int name = open(("/proc/self/task/" + to_string(tid) + "/comm").c_str(), O_RDONLY);

  await_checkpoint();
  CHECK(getpid() == pid && thread_id() == pid && syscall(SYS_getpid) == pid);
  clockid_t again = 0;
  CHECK(pthread_getcpuclockid(other.native_handle(), &again) == 0 && again == clocks[1]);
  CHECK(seconds_on(clocks[1]) <= seconds_on(clocks[0]));
  char letters[16] = {};
  CHECK(read(name, letters, sizeof letters) == 6);
  check_signals(pid, tid);
  check_descriptors(pid);
  check_proc(pid, tid, program);
  is_over = true;
  other.join();
}

// In a container, some of these get real ids that the job knows as those of its threads.
CASE(new_ids_collide_with_none) {
  std::set<pid_t> in_use = {getpid()};
  std::vector<std::thread> threads;
  std::atomic<bool> is_over = false;
  const auto add_thread = [&] {
    std::atomic<pid_t> tid = 0;
    threads.emplace_back([&] {
      tid = thread_id();
      while (!is_over) usleep(1000);
    });
    while (tid == 0) usleep(100);
    CHECK(in_use.insert(tid).second && syscall(SYS_tgkill, getpid(), tid.load(), 0) == 0);
  };
  for (int count = 0; count < 8; ++count) add_thread();
  await_checkpoint();
  for (int round = 0; round < 6; ++round) {
    add_thread();
    check_children();
  }
  CHECK(output_of("echo $PPID") == to_string(getpid()) + "\n");
  clearenv();
  CHECK(output_of("exec /usr/bin/env -i /bin/sh -c 'echo $PPID'") == to_string(getpid()) + "\n");
  is_over = true;
  for (std::thread& thread : threads) thread.join();
}

// The checkpoints come between a translation and its system call, or between that and its result.
CASE(busy_with_ids) {
  std::atomic<bool> is_over = false;
  const pid_t pid = getpid();
  std::vector<std::thread> threads(3);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (const pid_t tid = thread_id(); !is_over;)
        CHECK(getpid() == pid && thread_id() == tid && syscall(SYS_tgkill, pid, tid, 0) == 0 &&
              raise(SIGWINCH) == 0);
    });
  }
  await_checkpoint();
  is_over = true;
  for (std::thread& thread : threads) thread.join();
}

// The argument is the pid of a process outside the job, which leads a group.
CASE(spares_strangers) {
  const pid_t stranger = std::stoi(argument());
  CHECK(kill(stranger, 0) == 0);
  await_checkpoint();
  for (const pid_t target : {stranger, -stranger}) CHECK(kill(target, SIGKILL) != 0 && errno == ESRCH);
  CHECK(sigqueue(stranger, SIGKILL, {}) != 0 && syscall(SYS_tgkill, stranger, stranger, SIGKILL) != 0);
  CHECK(setpriority(PRIO_PROCESS, stranger, 19) != 0 && syscall(kPidfdOpen, stranger, 0) < 0);
  CHECK(kill(getppid(), 0) == 0 || getppid() <= 1);
}

// NOLINTBEGIN(bugprone-command-processor): these functions are what is tested.
CASE(shell_commands) {
  for (const int number : {SIGINT, SIGQUIT}) signal(number, SIG_DFL);
  await_checkpoint();
  CHECK(system(nullptr) != 0 && system("exit 3") == W_EXITCODE(3, 0) && system("kill -INT $$") == SIGINT);
  CHECK(system("kill -INT $PPID") == 0 && signal(SIGINT, SIG_DFL) == SIG_DFL);
  CHECK(popen("true", "rw") == nullptr && errno == EINVAL);
  // The second shell must not keep the first one's pipe open. Either way of closing waits.
  FILE* first = popen("read -r line; read -r more; exit $line", "w");
  FILE* second = popen("cat", "we");
  CHECK(fcntl(fileno(first), F_GETFD) == 0 && fcntl(fileno(second), F_GETFD) == FD_CLOEXEC);
  CHECK(std::fputs("5\n", first) >= 0 && pclose(first) == W_EXITCODE(5, 0));
  int (*volatile close_any)(FILE*) = std::fclose;
  CHECK(close_any(second) == 0);

  pthread_t waiter = 0;
  pthread_create(
      &waiter, nullptr,
      [](void*) { return system("exec sleep 1000") == 0 ? &environ : static_cast<void*>(nullptr); }, nullptr);
  void* result = nullptr;
  CHECK(pthread_cancel(waiter) == 0 && pthread_join(waiter, &result) == 0 && result == PTHREAD_CANCELED);
  CHECK(wait(nullptr) < 0 && errno == ECHILD && signal(SIGQUIT, SIG_DFL) == SIG_DFL);
}
// NOLINTEND(bugprone-command-processor)

}  // namespace subject
