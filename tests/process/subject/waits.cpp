#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/uio.h>

#include <condition_variable>
#include <future>

#include "tests/process/subject/case.h"

namespace subject {
namespace {

constexpr int kMilliseconds = 600;
constexpr timespec kWait = {0, kMilliseconds * 1'000'000L};
constexpr timeval kWaitAsTimeval = {0, kMilliseconds * 1000L};
constexpr std::chrono::milliseconds kDuration(kMilliseconds);

timespec deadline_on(clockid_t clock) {
  timespec time = {};
  clock_gettime(clock, &time);
  const long nanoseconds = time.tv_nsec + kWait.tv_nsec;
  return {time.tv_sec + nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
}

int silent_socket() {
  int ends[2];
  CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
  CHECK(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &kWaitAsTimeval, sizeof(timeval)) == 0);
  return ends[0];
}

// Each returns whether it timed out as it should.
bool (*const kWaits[])() = {
    [] { return sleep(1) == 0; },
    [] { return usleep(kMilliseconds * 1000) == 0; },
    [] { return nanosleep(&kWait, nullptr) == 0; },
    [] {
      const timespec end = deadline_on(CLOCK_MONOTONIC);
      return clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, nullptr) == 0;
    },
    [] { return poll(nullptr, 0, kMilliseconds) == 0; },
    [] { return syscall(SYS_nanosleep, &kWait, nullptr) == 0; },
    [] { return syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &kWait, nullptr) == 0; },
    [] {
      const timespec end = deadline_on(CLOCK_MONOTONIC);
      return syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, TIMER_ABSTIME, &end, nullptr) == 0;
    },
    [] { return syscall(SYS_poll, nullptr, 0, kMilliseconds) == 0; },
    [] {
      timespec time = kWait;
      return syscall(SYS_ppoll, nullptr, 0, &time, nullptr, 8) == 0;
    },
    [] {
      epoll_event event;
      return syscall(SYS_epoll_wait, epoll_create1(0), &event, 1, kMilliseconds) == 0;
    },
    [] {
      const uint64_t none = 0;
      return syscall(SYS_rt_sigtimedwait, &none, nullptr, &kWait, sizeof none) == -1 && errno == EAGAIN;
    },
    [] {
      char byte = 0;
      const iovec piece{&byte, 1};
      return readv(silent_socket(), &piece, 1) == -1 && errno == EAGAIN;
    },
    [] {
      mmsghdr message{};
      return syscall(SYS_recvmmsg, silent_socket(), &message, 1, 0, nullptr) == -1 && errno == EAGAIN;
    },
    [] { return ppoll(nullptr, 0, &kWait, nullptr) == 0; },
    [] { return pselect(0, nullptr, nullptr, nullptr, &kWait, nullptr) == 0; },
    [] {
      timeval time = kWaitAsTimeval;
      return select(0, nullptr, nullptr, nullptr, &time) == 0;
    },
    [] {
      epoll_event event;
      return epoll_wait(epoll_create1(0), &event, 1, kMilliseconds) == 0;
    },
    [] {
      const int timer = timerfd_create(CLOCK_MONOTONIC, 0);
      const itimerspec end = {{}, deadline_on(CLOCK_MONOTONIC)};
      uint64_t count = 0;
      return timerfd_settime(timer, TFD_TIMER_ABSTIME, &end, nullptr) == 0 &&
             read(timer, &count, sizeof count) > 0;
    },
    [] {
      // Not a wait, but a signal cuts it short as well.
      constexpr ssize_t kSize = 8 << 20;
      char* data = map(kSize);
      const int random = open("/dev/urandom", O_RDONLY);
      const bool whole = read(random, data, kSize) == kSize;
      return munmap(data, kSize) == 0 && usleep(kMilliseconds * 1000) == 0 && whole;
    },
    [] {
      sigset_t none;
      sigemptyset(&none);
      return sigtimedwait(&none, nullptr, &kWait) == -1 && errno == EAGAIN;
    },
    [] {
      char byte = 0;
      return read(silent_socket(), &byte, 1) == -1 && errno == EAGAIN;
    },
    [] {
      pthread_condattr_t attributes;
      pthread_condattr_init(&attributes);
      pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
      pthread_cond_t condition;
      pthread_cond_init(&condition, &attributes);
      pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
      pthread_mutex_lock(&mutex);
      const timespec end = deadline_on(CLOCK_MONOTONIC);
      return pthread_cond_timedwait(&condition, &mutex, &end) == ETIMEDOUT;
    },
    [] {
      std::mutex mutex;
      std::unique_lock lock(mutex);
      return std::condition_variable().wait_for(lock, kDuration) == std::cv_status::timeout;
    },
    [] { return std::promise<int>().get_future().wait_for(kDuration) == std::future_status::timeout; },
    [] {
      sem_t semaphore;
      sem_init(&semaphore, 0, 0);
      const timespec end = deadline_on(CLOCK_REALTIME);
      const bool timed_out = sem_timedwait(&semaphore, &end) == -1 && errno == ETIMEDOUT;
      // The date moves on between a checkpoint and its restart, so this one may rightly end early.
      return usleep(kMilliseconds * 1000) == 0 && timed_out;
    },
};

std::vector<std::thread> start_waits() {
  std::vector<std::thread> threads;
  threads.reserve(std::size(kWaits));
  for (size_t index = 0; index < std::size(kWaits); ++index) {
    threads.emplace_back([index] {
      const double start = seconds_on(CLOCK_MONOTONIC);
      const bool timed_out = kWaits[index]();
      const double elapsed = seconds_on(CLOCK_MONOTONIC) - start;
      if (!timed_out || elapsed < 0.98e-3 * kMilliseconds)
        std::fprintf(stderr, "wait %zu: %g s\n", index, elapsed);
      CHECK(timed_out && elapsed >= 0.98e-3 * kMilliseconds);
    });
  }
  return threads;
}

}  // namespace

// Checkpoints keep coming until this ends, so a wait that each of them started again would never end.
CASE(waits_under_checkpoints) {
  std::vector<std::thread> threads = start_waits();
  say("ready");
  // The main thread takes the checkpoint signal itself.
  CHECK(poll(nullptr, 0, kMilliseconds) == 0);
  for (std::thread& thread : threads) thread.join();
  CHECK(creat("finished", 0600) >= 0);
  char letter = 0;
  CHECK(read(0, &letter, 1) == 1);
}

CASE(waits_across_a_restart) {
  const clockid_t clocks[] = {CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW, CLOCK_BOOTTIME, CLOCK_MONOTONIC_COARSE};
  std::vector<double> before;
  for (const clockid_t clock : clocks) before.push_back(seconds_on(clock));
  std::vector<std::thread> threads = start_waits();
  await_checkpoint();
  for (size_t index = 0; index < before.size(); ++index) CHECK(seconds_on(clocks[index]) >= before[index]);
  for (std::thread& thread : start_waits()) threads.push_back(std::move(thread));
  for (std::thread& thread : threads) thread.join();
}

CASE(blocked_transfers) {
  constexpr ssize_t kSize = 1 << 20;
  int pipe_ends[2];
  int sockets[2];
  sem_t semaphore;
  CHECK(pipe(pipe_ends) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0 &&
        sem_init(&semaphore, 0, 0) == 0);
  char* data = map(kSize);
  char pair[2];
  CHECK(send(sockets[1], "a", 1, 0) == 1);
  std::thread threads[] = {std::thread([&] { CHECK(write(pipe_ends[1], data, kSize) == kSize); }),
                           std::thread([&] { CHECK(recv(sockets[0], pair, 2, MSG_WAITALL) == 2); }),
                           std::thread([&] { CHECK(sem_wait(&semaphore) == 0); })};
  usleep(20000);
  await_checkpoint();
  CHECK(send(sockets[1], "b", 1, 0) == 1 && sem_post(&semaphore) == 0);
  for (ssize_t total = 0; total < kSize;) total += read(pipe_ends[0], data, kSize);
  for (std::thread& thread : threads) thread.join();
}

}  // namespace subject
