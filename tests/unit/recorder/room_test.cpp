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
  delete_old("c", kLimit / 6);
  EXPECT_EQ(requests, 1);
}

TEST_F(HistoryRoom, WhatChildrenKeepCountsToo) {
  checkpoint(kLimit);
  EXPECT_EQ(in_child([&] { delete_old("a", kLimit * 2 / 3); }), 0);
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

TEST_F(HistoryRoom, AnotherFullDeviceCostsNothing) {
  checkpoint();
  delete_old("a", 1000);
  EXPECT_EQ(hooked_write(hooked_open("/dev/full", O_WRONLY), "x"), -1);
  EXPECT_EQ(errno, ENOSPC);
  EXPECT_TRUE(fs::exists(in_epoch("kept")));
}

}  // namespace
}  // namespace hkc::history
