#include <sched.h>
#include <sys/mount.h>

#include "src/history/recorder/state/status.h"
#include "tests/unit/recorder/recording.h"

namespace hkc::history {
namespace {

int requests = 0;

class HistoryRoom : public Recording {
 protected:
  static constexpr size_t kLimit = 1 << 20;

  HistoryRoom() {
    requests = 0;
    on_checkpoint_wanted([] { ++requests; });
  }

  void delete_old(std::string_view name, size_t size) {
    EXPECT_EQ(hooked_remove(make(name, std::string(size, 'x'))), 0);
  }
};

TEST_F(HistoryRoom, HalfTheLimitAsksForOneCheckpoint) {
  checkpoint(kLimit);
  delete_old("a", kLimit / 3);
  EXPECT_EQ(requests, 0);
  delete_old("b", kLimit / 3);
  delete_old("c", kLimit / 20);
  EXPECT_EQ(requests, 1);
}

TEST_F(HistoryRoom, NearTheLimitAChangeWaitsForTheCheckpoint) {
  checkpoint(kLimit);
  delete_old("a", kLimit / 2);
  EXPECT_EQ(recorder_status.wait_until, 0);
  delete_old("b", kLimit / 3);
  EXPECT_NE(recorder_status.wait_until, 0);
  checkpoint(kLimit);
  EXPECT_EQ(recorder_status.wait_until, 0);
}

TEST_F(HistoryRoom, WhatChildrenKeepCountsToo) {
  checkpoint(kLimit);
  EXPECT_EQ(in_child([&] {
              delete_old("a", kLimit * 2 / 3);
              EXPECT_EQ(requests, 0);
            }),
            0);
  look_at_limit();
  EXPECT_EQ(requests, 1);
}

TEST_F(HistoryRoom, WhatEveryEpochMustKeepAsksForNoCheckpoint) {
  const std::string path = make("mapped", std::string(kLimit * 2 / 3, 'x'));
  set_options({"", kLimit});
  epoch_ = begin_epoch(folder(), 1).epoch;
  note_shared_mapping(path.c_str(), 0, kLimit, false);
  finish_notes();
  delete_old("small", 100);
  EXPECT_EQ(records(Action::overwritten).size(), 1);
  EXPECT_EQ(requests, 0);
}

TEST_F(HistoryRoom, TheOldestEpochGivesWayFirst) {
  std::vector<std::string> kept;
  for (int count = 0; count < 3; ++count) {
    checkpoint(kLimit);
    delete_old("a", kLimit * 2 / 5);
    kept.push_back(in_epoch("kept/" + records(Action::removed).at(0).other));
  }
  EXPECT_FALSE(fs::exists(kept[0]));
  EXPECT_TRUE(fs::exists(kept[1]));
  EXPECT_TRUE(fs::exists(kept[2]));
}

TEST_F(HistoryRoom, AFileThatDoesNotFitIsLostByName) {
  const std::string path = make("rewritten", std::string(2 * kLimit, 'x'));
  checkpoint(kLimit);
  delete_old("deleted", 2 * kLimit);
  EXPECT_EQ(hooked_write(hooked_open(path, O_WRONLY | O_TRUNC), "new"), 3);
  EXPECT_THAT(name_changes(), ElementsAre("lost deleted", "lost rewritten"));
  EXPECT_THAT(records().back().other, HasSubstr("HKC_HISTORY_LIMIT"));
  EXPECT_EQ(requests, 1);
}

TEST_F(HistoryRoom, TheLogItselfStaysUnderTheLimit) {
  on_checkpoint_wanted(nullptr);
  checkpoint(10'000);
  for (int number = 0; number < 200; ++number) hooked_open(at(std::to_string(number)), O_WRONLY | O_CREAT);
  EXPECT_LT(fs::file_size(in_epoch("log")), 10'000);
  EXPECT_EQ(name_changes().back(), "lost ");
}

TEST_F(HistoryRoom, ACallThatMeetsItsQuotaIsMadeAgainOnceThereIsRoom) {
  checkpoint();
  delete_old("a", 1000);
  const Fd file = hooked_open(at("b"), O_WRONLY | O_CREAT);
  int tries = 0;
  const long result = hooked({.fd = file.get(), .length = 1}, [&] {
    EXPECT_EQ(fs::exists(in_epoch("kept")), ++tries == 1);
    errno = EDQUOT;
    return -1;
  });
  EXPECT_EQ(result, -1);
  EXPECT_EQ(errno, EDQUOT);
  EXPECT_EQ(tries, 2);
}

TEST_F(HistoryRoom, ARestartedProcessHasTheWholeLimitAgain) {
  checkpoint(kLimit);
  delete_old("a", kLimit * 9 / 10);
  stop_recording();
  ASSERT_EQ(resume_after_restart(folder()), 0);
  finish_notes();
  ASSERT_TRUE(current_epoch(epoch_));
  delete_old("b", kLimit * 9 / 10);
  EXPECT_THAT(name_changes(), ElementsAre("removed b"));
  EXPECT_EQ(records(Action::resumed).size(), 1);
}

// For the calling process alone.
bool mount_small_disk(const std::string& path) {
  const std::string user = fmt::format("{0} {0} 1", getuid());
  const std::string group = fmt::format("{0} {0} 1", getgid());
  if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) return false;
  std::ofstream("/proc/self/setgroups") << "deny";
  std::ofstream("/proc/self/uid_map") << user;
  std::ofstream("/proc/self/gid_map") << group;
  return mount("none", path.c_str(), "tmpfs", 0, "size=16m") == 0;
}

TEST_F(HistoryRoom, TheProgramCanStillFillItsDisk) {
  constexpr int kNoNamespaces = 77;
  const int status = in_child([&] {
    if (!mount_small_disk(root_)) _exit(kNoNamespaces);
    const std::string megabyte(1 << 20, 'x');
    make("rewritten", std::string(4 << 20, 'x'));
    checkpoint();
    delete_old("deleted", 6 << 20);
    const Fd file = hooked_open(at("rewritten"), O_WRONLY | O_TRUNC);
    EXPECT_THAT(name_changes(), ElementsAre("removed deleted"));
    for (int count = 0; count < 15; ++count)
      ASSERT_EQ(hooked_write(file, megabyte), megabyte.size()) << count;
    EXPECT_FALSE(fs::exists(in_epoch("kept")));

    // With no room at all, old bytes are lost by name, and calls that need none still succeed.
    checkpoint();
    std::ofstream(at("filler")) << megabyte;
    EXPECT_EQ(hooked_write(file, "new", 0), 3);
    EXPECT_THAT(name_changes(), ElementsAre("lost rewritten"));
    for (int count = 0; count < 100; ++count)
      EXPECT_TRUE(hooked_open(at(std::to_string(count)), O_WRONLY | O_CREAT));
    EXPECT_EQ(name_changes().back(), "lost ");
  });
  if (status == kNoNamespaces) GTEST_SKIP() << "it can't mount a small disk";
  EXPECT_EQ(status, 0);
}

TEST_F(HistoryRoom, AnotherFullDeviceCostsNothing) {
  checkpoint();
  delete_old("a", 1000);
  EXPECT_EQ(hooked_write(hooked_open("/dev/full", O_WRONLY), "x"), -1);
  EXPECT_EQ(errno, ENOSPC);
  EXPECT_TRUE(fs::exists(in_epoch("kept")));
}

}  // namespace
}  // namespace hkc::history
