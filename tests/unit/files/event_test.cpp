#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

#include <csignal>
#include <set>

#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/kinds/eventfd.h"
#include "src/sys/text.h"
#include "src/sys/time.h"
#include "tests/unit/files/round_trip.h"

namespace hkc::host::files {
namespace {

using Events = RoundTrip;

uint64_t count_from(int fd) {
  eventfd_t count = 0;
  eventfd_read(fd, &count);
  return count;
}

TEST_F(Events, EventfdsKeepCountModeAndIdentity) {
  const int counter = eventfd(0, EFD_NONBLOCK);
  const int other = eventfd(0, EFD_NONBLOCK);
  const int copy = dup(other);
  const int semaphore = eventfd(2, EFD_SEMAPHORE | EFD_NONBLOCK);
  eventfd_write(counter, uint64_t{1} << 40);
  round_trip();
  eventfd_write(copy, 5);
  EXPECT_EQ(count_from(counter), uint64_t{1} << 40);
  EXPECT_EQ(count_from(other), 5);
  for (const int expected : {1, 1, 0}) EXPECT_EQ(count_from(semaphore), expected);
}

TEST_F(Events, TryingAnEventfdTellsItsModeAndLeavesItsCount) {
  for (const bool semaphore : {false, true}) {
    for (const unsigned count : {0, 1, 2, 7}) {
      const int fd = eventfd(count, semaphore ? EFD_SEMAPHORE : 0);
      EXPECT_EQ(acts_as_semaphore(fd, count), semaphore);
      const std::string info = contents_of(fmt::format("/proc/self/fdinfo/{}", fd));
      EXPECT_EQ(sys::number_after(info, "eventfd-count:"), count);
    }
  }
}

int new_timer(int clock, int flags, const itimerspec& setting) {
  const int fd = timerfd_create(clock, TFD_NONBLOCK);
  must(timerfd_settime(fd, flags, &setting, nullptr), "set a timer");
  return fd;
}

TEST_F(Events, TimersKeepTheirTimeAndUnreadExpirations) {
  const int running = new_timer(CLOCK_MONOTONIC, 0, {{7, 5}, {5000, 0}});
  const int by_day = new_timer(CLOCK_REALTIME, TFD_TIMER_ABSTIME, {{}, {time(nullptr) + 9000, 0}});
  // Its first three expirations are in the past.
  const int overdue = new_timer(CLOCK_REALTIME, TFD_TIMER_ABSTIME, {{1000, 0}, {time(nullptr) - 2100, 0}});
  const int idle = new_timer(CLOCK_BOOTTIME, 0, {});
  pollfd expiry{overdue, POLLIN, 0};
  poll(&expiry, 1, -1);
  round_trip();
  const auto setting = [](int fd) {
    itimerspec timer{};
    timerfd_gettime(fd, &timer);
    return timer;
  };
  EXPECT_NEAR(setting(running).it_value.tv_sec, 4900, 100);
  EXPECT_EQ(sys::to_nanoseconds(setting(running).it_interval), 7'000'000'005);
  EXPECT_NEAR(setting(by_day).it_value.tv_sec, 8900, 100);
  EXPECT_EQ(sys::to_nanoseconds(setting(idle).it_value), 0);
  EXPECT_EQ(count_from(running), 0);
  EXPECT_EQ(count_from(overdue), 3);
}

TEST_F(Events, ASignalfdKeepsItsMask) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGRTMAX);
  const int fd = signalfd(-1, &set, SFD_NONBLOCK);
  round_trip();
  sigprocmask(SIG_BLOCK, &set, nullptr);
  raise(SIGRTMAX);
  signalfd_siginfo info{};
  EXPECT_EQ(read(fd, &info, sizeof info), sizeof info);
  EXPECT_EQ(info.ssi_signo, SIGRTMAX);
}

void watch(int epoll, int fd, uint32_t events, uint64_t data, int operation = EPOLL_CTL_ADD) {
  epoll_event event{events, {.u64 = data}};
  must(epoll_ctl(epoll, operation, fd, &event), "watch");
}

std::set<uint64_t> ready(int epoll) {
  std::array<epoll_event, 8> events{};
  std::set<uint64_t> found;
  for (int i = epoll_wait(epoll, events.data(), events.size(), 0); i-- > 0;)
    found.insert(+events[i].data.u64);
  return found;
}

TEST_F(Events, EpollSetsKeepTheirWatches) {
  constexpr uint64_t kWide = 0xfedcba9876543210;
  const int outer = epoll_create1(0);
  const int inner = epoll_create1(0);
  const int quiet = eventfd(0, 0);
  std::array<int, 2> hung_up{};
  ASSERT_EQ(pipe(hung_up.data()), 0);
  close(hung_up[1]);
  watch(outer, hung_up[0], EPOLLIN | EPOLLONESHOT, 1);
  ASSERT_EQ(ready(outer), std::set<uint64_t>{1});
  watch(outer, inner, EPOLLIN, 2);
  watch(inner, quiet, EPOLLIN | EPOLLET, kWide);
  round_trip();
  EXPECT_TRUE(ready(outer).empty()) << "a one-shot watch that has fired stays quiet";
  eventfd_write(quiet, 1);
  watch(outer, hung_up[0], EPOLLIN, 3, EPOLL_CTL_MOD);
  EXPECT_EQ(ready(outer), (std::set<uint64_t>{2, 3}));
  EXPECT_EQ(ready(inner), std::set{kWide});
  EXPECT_TRUE(ready(inner).empty()) << "it is still edge-triggered";
}

TEST_F(Events, AWatchWhoseDescriptorIsGoneIsRefused) {
  const int event = eventfd(0, 0);
  watch(epoll_create1(0), event, EPOLLIN, 0);
  ASSERT_GE(dup(event), 0);
  close(event);
  expect_blocker_ = false;
  EXPECT_TRUE(says(refusal(), "an epoll set that still watches"));
}

TEST_F(Events, OtherKindsAreRefusedByName) {
  const int fd = open("/proc/self/ns/uts", O_RDONLY);
  EXPECT_TRUE(says(refusal(), fmt::format("descriptor {} is uts:[", fd)));
  EXPECT_TRUE(says(refusal(), "a kind that hkc can't save; close it before a checkpoint"));
}

TEST_F(Events, APidfdOfAnOutsiderIsRefused) {
  if (syscall(434, getppid(), 0) < 0) GTEST_SKIP() << "this kernel has no pidfds";
  EXPECT_TRUE(says(refusal(), fmt::format("a pidfd of {}, which belongs to a process outside", getppid())));
}

TEST_F(Events, UnreadEventsThatNoHookCouldHandOutAreWaitedFor) {
  const int fd = inotify_init();
  ASSERT_EQ(inotify_add_watch(fd, ".", IN_CREATE), 1);
  close(open_new("new", "", O_WRONLY));
  expect_blocker_ = false;
  EXPECT_TRUE(says(refusal(), "unread events; try again"));
  EXPECT_EQ(take(fd).size(), 2 * sizeof(inotify_event));
  round_trip();
  close(open_new("newer", "", O_WRONLY));
  EXPECT_TRUE(says(take(fd), "newer"));
}

TEST_F(Events, AWatchedFolderThatHasGoneStopsTheRestart) {
  ASSERT_EQ(mkdir("watched", 0700), 0);
  ASSERT_EQ(inotify_add_watch(inotify_init(), "watched", IN_CREATE), 1);
  checkpoint();
  die();
  ASSERT_EQ(rmdir("watched"), 0);
  EXPECT_TRUE(says(objection(), "can't find the watched file or folder"));
}

TEST_F(Events, AFolderThatSendsSignalsIsRefused) {
  ASSERT_EQ(mkdir("quiet", 0700), 0);
  ASSERT_EQ(fcntl(open("quiet", O_RDONLY), F_NOTIFY, DN_RENAME), 0);
  EXPECT_TRUE(says(refusal(), "F_NOTIFY"));
}

TEST_F(Events, APosixMessageQueueIsRefused) {
  const std::string name = fmt::format("hkc-test-{}", getpid());
  if (syscall(SYS_mq_open, name.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600, nullptr) < 0)
    GTEST_SKIP() << "no message queue can be made here";
  EXPECT_TRUE(says(refusal(), "the POSIX message queue /" + name));
  syscall(SYS_mq_unlink, name.c_str());
}

}  // namespace
}  // namespace hkc::host::files
