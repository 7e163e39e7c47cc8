// What a program can observe of itself.
#include <dirent.h>
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/times.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <sstream>

#include "tests/process/subject/case.h"

namespace subject {
namespace {

constexpr double kBurnt = 0.12;

void burn() {
  while (seconds_on(CLOCK_THREAD_CPUTIME_ID) < kBurnt) continue;
}

double seconds_in(const rusage& usage) {
  return static_cast<double>(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
         1e-6 * static_cast<double>(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
}

double seconds_used(int who) {
  rusage usage{};
  CHECK(getrusage(who, &usage) == 0);
  return seconds_in(usage);
}

long stat_field(pid_t pid, int number, bool by_stdio = false) {
  const std::string path = "/proc/" + std::to_string(pid) + "/stat";
  std::array<char, 1024> text{};
  if (by_stdio) {
    FILE* file = fopen(path.c_str(), "r");
    CHECK(file != nullptr && fgets(text.data(), text.size(), file) != nullptr && fclose(file) == 0);
  } else {
    const int file = open(path.c_str(), O_RDONLY);
    CHECK(read(file, text.data(), text.size() - 1) > 0 && close(file) == 0);
  }
  std::istringstream fields(strrchr(text.data(), ')') + 2);
  std::string field;
  for (int at = 3; at <= number; ++at) fields >> field;
  return std::stol(field);
}

pid_t start_burner(int gate) {
  int burnt[2];
  CHECK(pipe(burnt) == 0);
  const pid_t child = fork();
  char byte = 0;
  if (child == 0) {
    burn();
    _exit(write(burnt[1], &byte, 1) == 1 && (gate < 0 || read(gate, &byte, 1) == 1) ? 0 : 1);
  }
  CHECK(read(burnt[0], &byte, 1) == 1);
  return child;
}

}  // namespace

CASE(cpu_time_goes_on) {
  int gate[2];
  CHECK(pipe(gate) == 0 && waitpid(start_burner(-1), nullptr, 0) > 0);
  const pid_t living = start_burner(gate[0]);
  burn();
  clockid_t mains_clock = 0;
  CHECK(pthread_getcpuclockid(pthread_self(), &mains_clock) == 0);
  const auto readings = [&] {
    tms ticks{};
    timespec raw{};
    double by_another = 0;
    std::thread([&] { by_another = seconds_on(mains_clock); }).join();
    const auto elapsed = static_cast<double>(times(&ticks));
    CHECK(syscall(SYS_clock_gettime, CLOCK_PROCESS_CPUTIME_ID, &raw) == 0);
    return std::vector<double>{seconds_on(CLOCK_PROCESS_CPUTIME_ID),
                               seconds_on(CLOCK_THREAD_CPUTIME_ID),
                               by_another,
                               static_cast<double>(clock()),
                               static_cast<double>(raw.tv_sec * 1'000'000'000 + raw.tv_nsec),
                               seconds_used(RUSAGE_SELF),
                               seconds_used(RUSAGE_THREAD),
                               seconds_used(RUSAGE_CHILDREN),
                               elapsed,
                               static_cast<double>(ticks.tms_utime + ticks.tms_stime),
                               static_cast<double>(ticks.tms_cutime + ticks.tms_cstime),
                               static_cast<double>(stat_field(getpid(), 14) + stat_field(getpid(), 15)),
                               static_cast<double>(stat_field(living, 14) + stat_field(living, 15))};
  };
  const std::vector<double> before = readings();
  await_checkpoint();
  const std::vector<double> after = readings();
  for (size_t index = 0; index < before.size(); ++index) {
    if (after[index] < before[index]) say("went back: " + std::to_string(index));
  }
  CHECK(std::equal(before.begin(), before.end(), after.begin(), std::less_equal()));
  rusage childs{};
  CHECK(write(gate[1], "", 1) == 1 && wait4(living, nullptr, 0, &childs) == living);
  CHECK(seconds_in(childs) > 0.7 * kBurnt && seconds_used(RUSAGE_CHILDREN) > 1.7 * kBurnt);
  int status = -1;
  if (fork() == 0) _exit(seconds_on(CLOCK_PROCESS_CPUTIME_ID) < kBurnt ? 0 : 1);
  CHECK(wait(&status) > 0 && status == 0);
}

CASE(start_times_stay) {
  constexpr int kStart = 22;
  int gate[2];
  CHECK(pipe(gate) == 0);
  const pid_t child = start_burner(gate[0]);
  const long own = stat_field(getpid(), kStart);
  const long childs = stat_field(child, kStart);
  await_checkpoint();
  for (const bool by_stdio : {false, true})
    CHECK(stat_field(getpid(), kStart, by_stdio) == own && stat_field(child, kStart, by_stdio) == childs);
  CHECK(write(gate[1], "", 1) == 1 && wait(nullptr) == child);
}

CASE(own_scheduling) {
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  CPU_SET(sched_getcpu(), &cpus);
  const sched_param none{};
  const int before = getpriority(PRIO_PROCESS, 0);
  std::thread([&] {
    CHECK(setpriority(PRIO_PROCESS, gettid(), 19) == 0 && sched_setscheduler(0, SCHED_BATCH, &none) == 0);
    CHECK(sched_setaffinity(0, sizeof cpus, &cpus) == 0 && prctl(PR_SET_TIMERSLACK, 12345) == 0);
    await_checkpoint();
    cpu_set_t now;
    CHECK(sched_getaffinity(0, sizeof now, &now) == 0 && CPU_EQUAL(&now, &cpus));
    CHECK(getpriority(PRIO_PROCESS, gettid()) == 19 && sched_getscheduler(0) == SCHED_BATCH);
    CHECK(prctl(PR_GET_TIMERSLACK) == 12345);
  }).join();
  CHECK(getpriority(PRIO_PROCESS, 0) == before && sched_getscheduler(0) == SCHED_OTHER);
}

// Root's part of it runs only as root.
CASE(own_credentials) {
  const bool is_root = geteuid() == 0;
  const gid_t groups[] = {4242, 4243};
  if (is_root) CHECK(setgroups(2, groups) == 0 && setresgid(7, 8, 9) == 0 && setresuid(5, 0, 6) == 0);
  if (is_root) CHECK(prctl(PR_CAPBSET_DROP, 22) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0);
  const auto credentials = [] {
    std::istringstream status(contents_of("/proc/self/status"));
    std::string lines;
    for (std::string line; std::getline(status, line);) {
      if (line.starts_with("Uid") || line.starts_with("Gid") || line.starts_with("Groups") ||
          line.starts_with("CapEff"))
        lines += line;
    }
    return lines + std::to_string(geteuid() == 0 ? prctl(PR_CAPBSET_READ, 22) : 0);
  };
  const std::string before = credentials();
  await_checkpoint();
  CHECK(credentials() == before);
}

CASE(absolute_timers) {
  sigevent silent{};
  silent.sigev_notify = SIGEV_NONE;
  const auto set = [&](clockid_t clock) {
    timer_t timer = nullptr;
    itimerspec at{};
    CHECK(timer_create(clock, &silent, &timer) == 0 && clock_gettime(clock, &at.it_value) == 0);
    at.it_value.tv_sec += 1000;
    CHECK(timer_settime(timer, TIMER_ABSTIME, &at, nullptr) == 0);
    return [=] {
      itimerspec left{};
      const double earliest = seconds_on(clock);
      CHECK(timer_gettime(timer, &left) == 0);
      const double start = static_cast<double>(at.it_value.tv_sec - left.it_value.tv_sec) +
                           1e-9 * static_cast<double>(at.it_value.tv_nsec - left.it_value.tv_nsec);
      CHECK(start > earliest - 0.02 && start < seconds_on(clock) + 0.02);
    };
  };
  const std::array earlier{set(CLOCK_REALTIME), set(CLOCK_MONOTONIC)};
  await_checkpoint();
  for (const auto& check : earlier) check();
  for (const clockid_t clock : {CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_BOOTTIME}) set(clock)();
}

CASE(lists_only_its_own_descriptors) {
  // A descriptor that hkc's thread has only just made may show for a moment.
  const auto soon = [](const auto& holds) {
    for (int tries = 0; tries < 100; ++tries, usleep(10'000))
      if (holds()) return true;
    return false;
  };
  const auto listed = [](const std::string& process) {
    return std::distance(std::filesystem::directory_iterator("/proc/" + process + "/fd"), {});
  };
  const auto scanned = [] {
    dirent** entries = nullptr;
    const int count = scandir("/proc/self/fd", &entries, nullptr, nullptr);
    for (int i = 0; i < count; ++i) free(entries[i]);
    free(static_cast<void*>(entries));
    return count - 2;
  };
  constexpr int kStreamsAndListing = 4;
  await_checkpoint();
  // From now on, a change to a file is recorded.
  const int file = creat("recorded", 0600);
  CHECK(write(file, "x", 1) == 1 && close(file) == 0);
  CHECK(soon([&] { return listed("self") == kStreamsAndListing && scanned() == kStreamsAndListing; }));
  CHECK(soon([&] {
    const pid_t child = fork();
    if (child == 0) _exit(close(creat("childs", 0600)) == 0 && raise(SIGSTOP) == 0 ? 0 : 1);
    CHECK(waitpid(child, nullptr, WUNTRACED) == child);
    const auto count = listed(std::to_string(child));
    CHECK(kill(child, SIGKILL) == 0 && waitpid(child, nullptr, 0) == child);
    return count == kStreamsAndListing - 1;
  }));
}

}  // namespace subject
