// Logs written by hand, for the moments at which a real process is hard to kill.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include "src/base/file.h"
#include "src/history/undo/changes.h"
#include "src/history/undo/disk.h"
#include "src/history/undo/machines.h"
#include "src/history/undo/review.h"
#include "tests/support/paths.h"

namespace hkc::history {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Walk : public testing::Test, Circumstances {
 protected:
  std::string file(const std::string& name, std::string_view contents) const {
    write_file(folder_ / name, contents).value();
    return folder_ / name;
  }
  void add(Record record) { events_.push_back({std::move(record)}); }
  void add_appends(const std::string& path, uint64_t old_size, Tally tally, bool may_be_stale = false) {
    add({Action::touched, path, "", {S_IFREG, old_size}, 0, kAppends});
    tally.inode = state_at(path).inode;
    tally.last_write_ns += state_at(path).modified_ns;
    events_.push_back({{Action::tallied, path}, {}, {}, Writes{tally, 1, may_be_stale}});
  }

  // Each change or obstacle, with paths relative to the folder.
  std::vector<std::string> plan() {
    Tree tree;
    return plan(tree);
  }
  std::vector<std::string> plan(Tree& tree) {
    verdict_ = review(tree, walk_back(std::exchange(events_, {}), 0, tree), *this);
    std::vector<std::string> lines;
    lines.reserve(verdict_.obstacles.size());
    for (const Obstacle& obstacle : verdict_.obstacles) lines.push_back(obstacle.error.what);
    for (const ListedChange& change : list_changes(compare(tree, folder_ / "history", "")))
      lines.push_back(change.text);
    for (std::string& line : lines) {
      for (size_t at = 0; (at = line.find(folder_ / "")) != std::string::npos;)
        line.erase(at, folder_.path().size() + 1);
    }
    return lines;
  }

  test::TempDir folder_;
  std::vector<Event> events_;
  Verdict verdict_;
  bool is_in_image_ = false;

 private:
  std::optional<std::string> find_writer(const struct stat&) const override { return std::nullopt; }
  bool is_in_history(const std::string&) const override { return false; }
  bool is_verified(const std::string&) const override { return is_in_image_; }
  bool may_be_missing(const std::string&) const override { return false; }
  bool may_be_a_copy(const std::string&, int64_t) const override { return false; }
  Stream as_stream(const std::string&, const Inode&, bool) const override { return Stream::no; }
};

TEST_F(Walk, ChangesThatWereNeverMadeAreNotUndone) {
  const std::string first = file("first", "1");
  const std::string second = file("second", "22");
  ASSERT_EQ(link(second.c_str(), (folder_ / "kept").c_str()), 0);
  add({Action::created, folder_ / "never"});
  add({Action::renamed, first, folder_ / "never", state_at(first)});
  add({Action::exchanged, first, second, state_at(first)});
  add({Action::removed, second, folder_ / "kept", state_at(second)});
  add({Action::renamed, first, second, state_at(first)});
  add({Action::removed, folder_.path(), "", state_at(folder_.path())});
  EXPECT_THAT(plan(), IsEmpty());
}

TEST_F(Walk, ANewFileThatWasAboutToBeDeletedIsStillTheJobs) {
  const std::string path = file("journal", "1");
  add({Action::created, path});
  add({Action::discarded, path, "", state_at(path)});
  EXPECT_THAT(plan(), ElementsAre("set aside journal"));
}

TEST_F(Walk, WhatAnotherAppendedAfterARestartsCutIsNotOverwritten) {
  const std::string log = file("log", "old other");
  add({Action::cut, log, file("tail", "job"), {S_IFREG, 7}, 4});
  EXPECT_THAT(plan(), testing::Contains(HasSubstr("another process has appended to")));
}

TEST_F(Walk, AppendsThatARestartCutComeBackAfterAnothers) {
  const std::string log = file("log", "old other");
  add({Action::cut, log, file("tail", "job"), {S_IFREG, 7}, 4, kAppends});
  Tree tree;
  EXPECT_THAT(plan(tree), ElementsAre("restore the contents of log"));
  const Inode& planned = *tree.find(log)->inode;
  std::string bytes(planned.wanted.size, '\0');
  planned.overlay.read(open_file(log, O_RDONLY).value().get(), 0, bytes);
  EXPECT_EQ(bytes, "old otherjob");
}

TEST_F(Walk, AnExchangeGoesBack) {
  const std::string first = file("first", "1");
  const std::string second = file("second", "22");
  add({Action::exchanged, first, second, state_at(second)});
  EXPECT_THAT(plan(), ElementsAre("put back first from second", "put back second from first"));
}

TEST_F(Walk, EachMachineUndoesItsOwnLocalFiles) {
  if (!is_on_local_disk(folder_.path())) GTEST_SKIP() << "the temporary folder is on no local disk";
  const std::string ours = file("ours", "");
  const std::string theirs = file("theirs", "");
  for (const uint32_t undone_on : {2, 1}) {
    add({.action = Action::created, .path = ours, .machine = 1});
    EXPECT_FALSE(spans_machines(events_));
    add({.action = Action::created, .path = theirs, .machine = 2});
    add({.action = Action::undo_began, .machine = undone_on});
    add({.action = Action::undo_ended, .machine = undone_on});
    EXPECT_TRUE(spans_machines(events_));
    keep_to_machine(events_, 1, LocalDisks("/proc/history"));
    EXPECT_EQ(plan(),
              undone_on == 1 ? std::vector<std::string>() : std::vector<std::string>{"set aside ours"});
  }
}

TEST_F(Walk, AnAppendThatWasUnderWayIsTheJobsOnlyIfItsSizeAndTimeFit) {
  const std::string log = file("log", "old A1 A2 ");
  add_appends(log, 4, {.appended_from = 4, .appended_to = 7, .in_flight = 3});
  EXPECT_THAT(plan(), ElementsAre("cut log back to 4 bytes"));
  add_appends(log, 4, {.appended_from = 4, .appended_to = 7, .in_flight = 5});
  EXPECT_THAT(plan(), IsEmpty());
  add_appends(log, 4,
              {.last_write_ns = -1'000'000'000, .appended_from = 4, .appended_to = 7, .in_flight = 3});
  EXPECT_THAT(plan(), IsEmpty());
}

TEST_F(Walk, AfterAMachineHasFailedUntalliedAppendsStayAndMayBeTheJobs) {
  const std::string log = file("log", "old A1 A2 ");
  for (const bool may_be_stale : {false, true}) {
    add_appends(log, 4, {.appended_from = 4, .appended_to = 7}, may_be_stale);
    EXPECT_THAT(plan(), IsEmpty());
    ASSERT_EQ(verdict_.shared.size(), 1U);
    EXPECT_EQ(verdict_.shared[0].own.back().range.to, may_be_stale ? 10U : 7U);
  }
}

TEST_F(Walk, GrowthThatNoHookSawIsTheJobsUnlessItWasAppending) {
  const std::string path = file("out", "old new");
  add({Action::touched, path, "", {S_IFREG, 3, 1}, 0, kWrites});
  events_.push_back({{Action::tallied, path}, {}, {}, Writes{}});
  EXPECT_THAT(plan(), testing::Contains(HasSubstr("out has changed"))) << "nothing vouches for its old bytes";
  is_in_image_ = true;
  add({Action::touched, path, "", {S_IFREG, 3, 1}, 0, kWrites});
  EXPECT_THAT(plan(), ElementsAre("cut out back to 3 bytes"));
  add({Action::touched, path, "", {S_IFREG, 3, 1}, 0, kAppends});
  EXPECT_THAT(plan(), IsEmpty());
}

TEST_F(Walk, ARewriteThatNoHookSawIsRefused) {
  add({Action::touched, file("out", "new"), "", {S_IFREG, 3, 1}, 0, kWrites});
  EXPECT_THAT(plan(), ElementsAre(HasSubstr("out has changed")));
}

TEST_F(Walk, BytesThatAreNeitherThereNorKeptAreRefused) {
  add({Action::touched, file("out", "ol"), "", {S_IFREG, 3, 1}, 0, kWrites});
  EXPECT_THAT(plan(), ElementsAre(HasSubstr("out is shorter")));
}

TEST_F(Walk, ALossMattersOnlyForAnOldFileThatHasChanged) {
  const std::string path = file("big", "contents");
  add({Action::lost, path, "it was too large", state_at(path)});
  EXPECT_THAT(plan(), IsEmpty());
  add({Action::lost, path, "it was too large", {S_IFREG, 8, 1}});
  EXPECT_THAT(plan(),
              ElementsAre("the changes to big since the checkpoint can't be undone: it was too large"));
  add({Action::created, path});
  add({Action::lost, path, "it was too large"});
  EXPECT_THAT(plan(), ElementsAre("set aside big"));
}

}  // namespace
}  // namespace hkc::history
