// signal_cases NAME: prints what became of the signals that one of these cases sends within its own job.
#include <dlfcn.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>
#include <thread>

namespace {

volatile sig_atomic_t calls = 0;
siginfo_t last;

void catch_signal(int number, int flags = SA_RESTART) {
  struct sigaction action = {};
  action.sa_flags = SA_SIGINFO | flags;
  action.sa_sigaction = [](int, siginfo_t* info, void*) {
    last = *info;
    calls = calls + 1;
  };
  sigaction(number, &action, nullptr);
}

sigset_t change_mask(int how, int number) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, number);
  pthread_sigmask(how, &set, nullptr);
  return set;
}

pid_t start(const std::function<void()>& body) {
  const pid_t child = fork();
  if (child != 0) return child;
  body();
  _exit(0);
}

void report_end(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
  }
  printf("status %d\n", status);
}

void await_handler() {
  while (calls == 0) usleep(1000);
}

void report_signal(pid_t sender) {
  printf("signal %d, code %d, errno %d, from the sender: %d\n", last.si_signo, last.si_code, last.si_errno,
         last.si_pid == sender);
}

void from_reaped_sender(int number, const std::function<void(pid_t)>& send) {
  catch_signal(number);
  change_mask(SIG_BLOCK, number);
  const pid_t self = getpid();
  const pid_t child = start([&] { send(self); });
  report_end(child);
  change_mask(SIG_UNBLOCK, number);
  await_handler();
  report_signal(child);
}

void interrupts_a_read() {
  catch_signal(SIGUSR1, 0);
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) abort();
  const pid_t child = start([] {
    while (kill(getppid(), SIGUSR1) == 0) usleep(2000);
  });
  char byte = 0;
  const long got = read(ends[0], &byte, 1);
  const int code = errno;
  kill(child, SIGKILL);
  report_end(child);
  printf("read %ld, errno %d\n", got, code);
}

void awaited_on_a_thread() {
  const sigset_t set = change_mask(SIG_BLOCK, SIGUSR1);
  std::thread([&] {
    timespec none = {};
    sigtimedwait(&set, nullptr, &none);
    const pid_t child = start([] { kill(getppid(), SIGUSR1); });
    report_end(child);
    sigwaitinfo(&set, &last);
    report_signal(child);
  }).join();
}

void read_from_a_signalfd() {
  const sigset_t set = change_mask(SIG_BLOCK, SIGTERM);
  const pid_t child = start([&] {
    signalfd_siginfo info = {};
    if (read(signalfd(-1, &set, 0), &info, sizeof info) > 0) printf("signal %u\n", info.ssi_signo);
  });
  kill(child, SIGTERM);
  report_end(child);
}

void on_parents_death() {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) abort();
  change_mask(SIG_BLOCK, SIGTERM);
  report_end(start([&] {
    const pid_t parent = getpid();
    start([&] {
      prctl(PR_SET_PDEATHSIG, SIGTERM);
      kill(parent, SIGKILL);
      while (kill(parent, 0) == 0) usleep(1000);
      catch_signal(SIGTERM);
      change_mask(SIG_UNBLOCK, SIGTERM);
      await_handler();
      report_signal(parent);
    });
    pause();
  }));
  close(ends[1]);
  if (char byte = 0; read(ends[0], &byte, 1) != 0) abort();
}

// What each way of starting a program passes on.
void inherited_state() {
  std::array arguments{const_cast<char*>("grep"), const_cast<char*>("^SigBlk"),
                       const_cast<char*>("/proc/self/status"), static_cast<char*>(nullptr)};
  for (const int blocked : {SIGUSR2, SIGUSR1, SIGTERM}) {
    change_mask(SIG_BLOCK, blocked);
    report_end(start([&] { execvp(arguments[0], arguments.data()); }));
    pid_t child = 0;
    posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), environ);
    report_end(child);
    change_mask(SIG_UNBLOCK, blocked);
  }
  signal(SIGTERM, SIG_IGN);
  report_end(start([] { execlp("sh", "sh", "-c", "kill $$; echo ignored", nullptr); }));
  execlp("sh", "sh", "-c", "sh -c 'kill $$; echo still ignored'", nullptr);
}

void dies_after_cleaning_up() {
  signal(SIGTERM, [](int number) {
    signal(number, SIG_DFL);
    raise(number);
  });
  start([] { kill(getppid(), SIGTERM); });
  for (;;) pause();
}

[[gnu::noinline]] pid_t launch_as_python_does(char** arguments) {
  const pid_t child = vfork();  // NOLINT(bugprone-unsafe-functions)
  if (child != 0) return child;
  signal(SIGUSR1, SIG_DFL);  // NOLINT(*Vfork)
  execv(arguments[0], arguments);
  _exit(1);
}

// Starts programs in every way, until its input ends. Prints how many of them did not end well.
void launches() {
  std::array arguments{const_cast<char*>("/bin/true"), static_cast<char*>(nullptr)};
  static volatile bool done = false;
  std::thread reader([] { done = getchar() == EOF; });
  puts("ready");
  int failures = 0;
  for (int round = 0; !done; ++round) {
    pid_t child = 0;
    if (round % 3 == 0) child = start([&] { execv(arguments[0], arguments.data()); });
    if (round % 3 == 1) posix_spawn(&child, arguments[0], nullptr, nullptr, arguments.data(), environ);
    if (round % 3 == 2) child = launch_as_python_does(arguments.data());
    int status = -1;
    waitpid(child, &status, 0);
    failures += status != 0 ? 1 : 0;
  }
  reader.join();
  printf("%d failed\n", failures);
}

void rings() {
  constexpr long kIoUringSetup = 425;
  alignas(8) std::array<char, 512> room{};
  printf("system call: %d\n", syscall(kIoUringSetup, 4, room.data()) < 0 ? errno : 0);
  if (dlopen("liburing.so.2", RTLD_NOW | RTLD_GLOBAL) == nullptr) return;
  const auto init =
      reinterpret_cast<int (*)(unsigned, void*, unsigned)>(dlsym(RTLD_DEFAULT, "io_uring_queue_init"));
  printf("liburing: %d\n", -init(4, room.data(), 0));
}

const std::map<std::string, std::function<void()>> kCases{
    {"kill", [] { from_reaped_sender(SIGUSR1, [](pid_t to) { kill(to, SIGUSR1); }); }},
    {"raw_kill", [] { from_reaped_sender(SIGTERM, [](pid_t to) { syscall(SYS_kill, to, SIGTERM); }); }},
    {"group", [] { from_reaped_sender(SIGTERM, [](pid_t) { killpg(getpgrp(), SIGTERM); }); }},
    {"sigqueue",
     [] {
       from_reaped_sender(SIGUSR1, [](pid_t to) { sigqueue(to, SIGUSR1, {7}); });
       printf("value %d\n", last.si_value.sival_int);
     }},
    {"interrupts", interrupts_a_read},
    {"sigwait", awaited_on_a_thread},
    {"signalfd", read_from_a_signalfd},
    {"parents_death", on_parents_death},
    {"inherited", inherited_state},
    {"raises_again", dies_after_cleaning_up},
    {"launches", launches},
    {"rings", rings},
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  setvbuf(stdout, nullptr, _IONBF, 0);
  kCases.at(argv[1])();
}
