// Where /proc shows only a descriptor's flags, as in gVisor, hkc finds out by trying, or refuses.
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/timerfd.h>

#include <csignal>

#include "tests/unit/files/round_trip.h"

namespace hkc::host::files {
namespace {

class TerseProc : public RoundTrip {
 protected:
  TerseProc() { replace_settings(apply_settings(usual_, {"HKC_FAULT=terse-proc:error"}).value()); }
  ~TerseProc() override { replace_settings(usual_); }

  const Settings usual_ = settings();
};

// What each read gives, until none is left.
std::vector<uint64_t> drain(int fd) {
  std::vector<uint64_t> counts;
  for (eventfd_t count = 0; eventfd_read(fd, &count) == 0;) counts.push_back(count);
  return counts;
}

TEST_F(TerseProc, EventfdsKeepCountAndModeInBothProcesses) {
  const int empty = eventfd(0, EFD_NONBLOCK);
  const int blocking = eventfd(0, 0);
  const int counter = eventfd(7, EFD_NONBLOCK);
  const int semaphore = eventfd(3, EFD_SEMAPHORE | EFD_NONBLOCK);
  const auto expect_counts = [&] {
    EXPECT_TRUE(drain(empty).empty());
    EXPECT_EQ(fcntl(blocking, F_GETFL) & O_NONBLOCK, 0);
    EXPECT_EQ(drain(counter), std::vector<uint64_t>{7});
    EXPECT_EQ(drain(semaphore), std::vector<uint64_t>(3, 1));
  };
  checkpoint();
  expect_counts();
  die();
  restart();
  expect_counts();
}

TEST_F(TerseProc, TheUmaskComesBack) {
  const mode_t before = umask(027);
  checkpoint();
  EXPECT_EQ(umask(0), 027);
  die();
  restart();
  EXPECT_EQ(umask(before), 027);
}

TEST_F(TerseProc, AnEpollSetIsSavedOnlyWhileItIsEmpty) {
  const int epoll = epoll_create1(0);
  const int event = eventfd(0, 0);
  checkpoint();
  epoll_event watch{EPOLLIN, {}};
  ASSERT_EQ(epoll_ctl(epoll, EPOLL_CTL_ADD, event, &watch), 0);
  expect_blocker_ = false;
  EXPECT_TRUE(says(refusal(), "an epoll set, whose watches this kernel doesn't show"));
}

TEST_F(TerseProc, TimersAndSignalfdsAreRefused) {
  const int timer = timerfd_create(CLOCK_MONOTONIC, 0);
  EXPECT_TRUE(says(refusal(), "a timerfd, whose clock"));
  close(timer);
  const sigset_t none{};
  signalfd(-1, &none, 0);
  EXPECT_TRUE(says(refusal(), "a signalfd, whose mask"));
}

TEST_F(TerseProc, AFileIsRefusedOnlyWhileItIsLocked) {
  expect_blocker_ = false;
  const int fd = open_new("file", "", O_RDWR);
  struct flock range{F_RDLCK, SEEK_SET, 5, 1, 0};
  for (const int command : {F_SETLK, F_OFD_SETLK}) {
    range.l_type = F_RDLCK;
    ASSERT_EQ(fcntl(fd, command, &range), 0);
    EXPECT_TRUE(says(refusal(), "with a lock"));
    range.l_type = F_UNLCK;
    fcntl(fd, command, &range);
    EXPECT_EQ(refusal(), "");
  }
  ASSERT_EQ(flock(fd, LOCK_SH), 0);
  EXPECT_TRUE(says(refusal(), "with a lock"));
}

}  // namespace
}  // namespace hkc::host::files
