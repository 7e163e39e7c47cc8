// Does what each line of its input says, and answers "<line>: <number>".
#include <dirent.h>
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <numeric>
#include <string>
#include <vector>

namespace {

std::vector<uint32_t> data;
long counter = 0;
int blocker = -1;
char** arguments = nullptr;

long entries(const char* path) {
  DIR* folder = opendir(path);
  long count = -2;
  while (readdir(folder)) ++count;
  closedir(folder);
  return count;
}

// Half of its bits are noise, so it is slow to compress hard.
long fill() {
  data.resize(2 << 20);
  uint32_t state = 1;
  for (uint32_t& word : data) word = (state = state * 1664525 + 1013904223) >> 4 & 0x0f0f0f0f;
  return 0;
}

long initialise_cuda() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  return driver ? reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"))(0) : -1;
}

long in_child(int (*body)()) {
  const pid_t child = fork();
  if (child == 0) exit(body());
  int status = 0;
  waitpid(child, &status, 0);
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

// The writer is a child that only __WALL sees. A restart of its image has none, and moves on at its first
// input.
long await_writer() {
  dprintf(STDOUT_FILENO, "waiting\n");
  pollfd input{STDIN_FILENO, POLLIN, 0};
  for (siginfo_t ignored{}; waitid(P_ALL, 0, &ignored, WEXITED | WNOHANG | WNOWAIT | __WALL) != 0;) {
    if (poll(&input, 1, 1) > 0) break;
  }
  return 0;
}

long close_all() {
  for (int fd = 3; fd < 4096; ++fd) close(fd);
  return 0;
}

long break_stderr() {
  int ends[2];
  return pipe(ends) || dup2(ends[1], STDERR_FILENO) < 0 || close(ends[0]) || close(ends[1]);
}

long limit(int resource, rlim_t value) {
  rlimit now{};
  getrlimit(resource, &now);
  now.rlim_cur = std::min(value, now.rlim_max);
  return setrlimit(resource, &now);
}

long resident_kib() {
  long size = 0;
  long resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * 4;
}

// With one arena, these threads hold malloc's lock most of the time: realloc keeps it while it copies.
long start_allocating() {
  const auto allocate = [](void*) -> void* {
    for (;;) {
      void* volatile block = malloc(50'000);
      void* volatile in_the_way = malloc(50'000);
      if (void* grown = realloc(block, 100'000)) block = grown;
      free(in_the_way);
      free(block);
    }
  };
  pthread_t thread{};
  return pthread_create(&thread, nullptr, allocate, nullptr) +
         pthread_create(&thread, nullptr, allocate, nullptr);
}

void* serve(void*);

long end_main_thread() {
  pthread_t thread{};
  pthread_create(&thread, nullptr, serve, nullptr);
  pthread_exit(nullptr);
}

const std::map<std::string, long (*)()> kCommands{
    {"count", [] { return ++counter; }},
    {"pid", []() -> long { return getpid(); }},
    {"fill", fill},
    {"touch", []() -> long { return ++data[++counter * 100'000]; }},
    {"sum", [] { return std::accumulate(data.begin(), data.end(), 0L); }},
    {"cuda", initialise_cuda},
    {"threads", [] { return entries("/proc/self/task"); }},
    // hkc leaves its own out of a listing of /proc/self/fd.
    {"descriptors", [] { return entries("/proc/self/fdinfo"); }},
    {"resident", resident_kib},
    {"chdir", []() -> long { return chdir("/"); }},
    {"block", []() -> long { return blocker = socket(AF_NETLINK, SOCK_DGRAM, 0); }},
    {"unblock", []() -> long { return close(blocker); }},
    {"close-all", close_all},
    {"break-stderr", break_stderr},
    {"small-files", [] { return limit(RLIMIT_FSIZE, 100'000); }},
    {"any-files", [] { return limit(RLIMIT_FSIZE, RLIM_INFINITY); }},
    {"few-descriptors", [] { return limit(RLIMIT_NOFILE, 4); }},
    {"many-descriptors", [] { return limit(RLIMIT_NOFILE, 1024); }},
    {"child-threads", [] { return in_child([]() -> int { return entries("/proc/self/task"); }); }},
    {"child-signal", [] { return in_child([] { return raise(SIGUSR1); }); }},
    {"adopt-orphans", []() -> long { return prctl(PR_SET_CHILD_SUBREAPER, 1); }},
    {"await-writer", await_writer},
    {"allocate", start_allocating},
    {"exec", []() -> long { return execv(arguments[0], arguments); }},
    {"end-main-thread", end_main_thread},
};

// Unbuffered, so that no input is lost to an exec or kept in an image.
void* serve(void*) {
  std::string line;
  for (char c = 0; read(STDIN_FILENO, &c, 1) == 1;) {
    if (c != '\n') {
      line += c;
      continue;
    }
    dprintf(STDOUT_FILENO, "%s: %ld\n", line.c_str(), kCommands.at(line)());
    line.clear();
  }
  return nullptr;
}

}  // namespace

int main(int, char** argv) {
  arguments = argv;
  serve(nullptr);
}
