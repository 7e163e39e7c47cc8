// What a process below the root has set up in the kernel, or in glibc.
#include <aio.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <fstream>
#include <sstream>
#include <string>

#include "tests/trees/programs/shape.h"

extern "C" [[gnu::weak]] const ptrdiff_t __rseq_offset;

namespace shape {
namespace {

void in_a_child(const std::function<void()>& body) {
  const pid_t child = start(body);
  meet_the_test(1);
  expect_success(child);
}

std::string text_of(const char* path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

std::string flags_at(const void* address) {
  const std::string maps = text_of("/proc/self/smaps");
  std::ostringstream start;
  start << '\n' << std::hex << reinterpret_cast<uintptr_t>(address) << '-';
  const size_t flags = maps.find("VmFlags:", maps.find(start.str()));
  return maps.substr(flags, maps.find('\n', flags) - flags);
}

constexpr long kRseq = 334;
constexpr uint32_t kGlibcSignature = 0x53053053;

// The error of registering it.
int try_rseq(void* area, uint32_t signature) {
  return syscall(kRseq, area, 32, 0, signature) == 0 ? 0 : errno;
}

SHAPE(rseq_areas) {
  void* const glibcs =
      &__rseq_offset == nullptr ? nullptr : static_cast<char*>(__builtin_thread_pointer()) + __rseq_offset;
  const pid_t plain = start([&] {
    const int before = try_rseq(glibcs, kGlibcSignature);
    wait_for_the_test();
    CHECK(try_rseq(glibcs, kGlibcSignature) == before);
  });
  const pid_t own = start([&] {
    alignas(32) static char area[32];
    syscall(kRseq, glibcs, 32, 1, kGlibcSignature);
    const bool is_registered = try_rseq(area, 7) == 0;
    wait_for_the_test();
    CHECK(!is_registered || try_rseq(area, 7) == EBUSY);
  });
  meet_the_test(2);
  expect_success(plain);
  expect_success(own);
}

SHAPE(small_settings) {
  in_a_child([] {
    constexpr int kBarrier = 8;
    constexpr int kRegisterForIt = 16;
    const bool has_barriers = syscall(SYS_membarrier, kRegisterForIt, 0, 0) == 0;
    std::ofstream("/proc/self/oom_score_adj") << 1000;
    void* page = mmap(nullptr, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(madvise(page, 4096, MADV_SEQUENTIAL) == 0);
    rlimit locks{5, 6};
    CHECK(setrlimit(RLIMIT_LOCKS, &locks) == 0);
    locks.rlim_cur = 4;
    CHECK(prlimit(0, RLIMIT_LOCKS, &locks, nullptr) == 0);
    wait_for_the_test();
    CHECK(!has_barriers || syscall(SYS_membarrier, kBarrier, 0, 0) == 0);
    CHECK(text_of("/proc/self/oom_score_adj") == "1000\n");
    CHECK(flags_at(page).find(" sr") != std::string::npos);
    locks = {};
    CHECK(getrlimit(RLIMIT_LOCKS, &locks) == 0 && locks.rlim_cur == 4 && locks.rlim_max == 6);
  });
}

SHAPE(helper_threads) {
  const pid_t timed = start([] {
    sigevent event{};
    event.sigev_notify = SIGEV_THREAD;
    event.sigev_notify_function = [](sigval) {};
    timer_t timer{};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    wait_for_the_test();
  });
  in_a_child([] {
    static char byte;
    static aiocb request{.aio_fildes = open("/dev/zero", O_RDONLY), .aio_buf = &byte, .aio_nbytes = 1};
    CHECK(aio_read(&request) == 0);
    wait_for_the_test();
    while (aio_error(&request) == EINPROGRESS) sched_yield();
    CHECK(aio_return(&request) == 1);
  });
  expect_success(timed);
}

SHAPE(nameless) {
  in_a_child([] {
    const int script = memfd_create("script", 0);
    CHECK(write(script, "#!/bin/true", 11) == 11);
    const int file = open(".", O_TMPFILE | O_RDWR, 0600);
    const timespec times[] = {{5, 0}, {7, 0}};
    CHECK(futimens(file, times) == 0 && fchmod(file, 04604) == 0);
    CHECK(mkdir("gone", 0700) == 0);
    const int folder = open("gone", O_DIRECTORY);
    CHECK(chdir("gone") == 0 && rmdir("../gone") == 0);
    wait_for_the_test();
    struct stat status{};
    CHECK(fstat(file, &status) == 0 && status.st_mtime == 7 && (status.st_mode & ALLPERMS) == 04604);
    struct stat here{};
    CHECK(fstat(folder, &status) == 0 && stat("/proc/self/cwd", &here) == 0 && status.st_ino == here.st_ino);
    std::string name(4096, '\0');
    name.resize(readlink("/proc/self/cwd", name.data(), name.size()));
    CHECK(name.ends_with("/gone (deleted)"));
    char* const arguments[] = {name.data(), nullptr};
    fexecve(script, arguments, environ);
    CHECK(false);
  });
}

SHAPE(one_table) {
  const auto child = static_cast<pid_t>(syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0));
  if (child == 0) {
    wait_for_the_test();
    _exit(0);
  }
  meet_the_test(1);
  expect_success(child);
}

SHAPE(in_proc) {
  in_a_child([] {
    CHECK(chdir("/proc/self") == 0);
    wait_for_the_test();
  });
}

SHAPE(traced) {
  in_a_child([] {
    CHECK(ptrace(PTRACE_TRACEME, 0, 0, 0) == 0);
    wait_for_the_test();
  });
}

}  // namespace
}  // namespace shape
