#include <sys/stat.h>

#include <filesystem>

#include "src/host/restart/liveness.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/files/run_lock.h"
#include "tests/unit/files/round_trip.h"

namespace hkc::host::files {
namespace {

class Output : public RoundTrip {
 protected:
  // Leaves "out" as "one two ", with the checkpoint between the words.
  int write_past_checkpoint(int flags = O_WRONLY) {
    const int fd = open_new("out", "", flags);
    put(fd, "one ");
    checkpoint();
    put(fd, "two ");
    return fd;
  }
  std::string tail(std::string_view suffix = "") {
    return contents_of(fmt::format("{}.tail-out{}", options_.image_path, suffix));
  }
};

TEST_F(Output, IsCutBackAndItsTailKept) {
  int serial = 0;
  for (const int flags : {O_WRONLY, O_WRONLY | O_APPEND, O_RDWR}) {
    const int fd = write_past_checkpoint(flags);
    die();
    EXPECT_EQ(objection(), "");
    EXPECT_EQ(contents_of("out"), "one two ") << "a check changes nothing";
    restart();
    EXPECT_EQ(tail(++serial == 1 ? "" : fmt::format(".{}", serial)), "two ");
    put(fd, "2 ");
    EXPECT_EQ(contents_of("out"), "one 2 ");
    die();
  }
}

TEST_F(Output, ChangedEarlierPartIsRefusedUnlessOverridden) {
  ASSERT_EQ(pwrite(write_past_checkpoint(), "O", 1, 0), 1);
  die();
  EXPECT_TRUE(says(objection(), "/out has changed in the part written before"));
  EXPECT_FALSE(says(objection(), "--files")) << "both overrides would corrupt it";
  options_.policy = FilePolicy::keep;
  restart();
  EXPECT_EQ(contents_of("out"), "One two ");
  die();
  options_.policy = FilePolicy::cut;
  restart();
  EXPECT_EQ(contents_of("out"), "One ");
  EXPECT_EQ(tail(), "two ");
}

TEST_F(Output, ShorterOrMissingIsRefused) {
  write_past_checkpoint();
  die();
  ASSERT_EQ(truncate("out", 2), 0);
  EXPECT_TRUE(says(objection(), "/out is shorter"));
  unlink("out");
  EXPECT_TRUE(says(objection(), "/out is gone"));
}

TEST_F(Output, AnEmptyOneIsMadeAgain) {
  const int fd = open_new("out", "", O_WRONLY);
  checkpoint();
  die();
  unlink("out");
  restart();
  put(fd, "new");
  EXPECT_EQ(contents_of("out"), "new");
}

TEST_F(Output, RefusedWhileTheRunLivesThoughItHasClosedTheFile) {
  close(write_past_checkpoint());
  EXPECT_TRUE(says(objection(), "the run is still alive"));
}

TEST_F(Output, ALiveRunsCopyMayBeUsed) {
  const int fd = write_past_checkpoint();
  die();
  const Bystander original([&] { hold_run_lock((image_folder() + "/.run.alive").c_str()); });
  std::filesystem::copy("out", "copy");
  options_.maps.push_back(*parse_path_map("out=copy"));
  restart();
  put(fd, "2");
  EXPECT_EQ(contents_of("copy"), "one 2");
  EXPECT_EQ(contents_of("out"), "one two ");
}

TEST_F(Output, OnlyOneOfTwoRestartsGetsIt) {
  write_past_checkpoint();
  die();
  Restorer first = Restorer::read(records_, options_).value();
  ASSERT_TRUE(first.claim());
  const Status second = Restorer::read(records_, options_)->claim();
  ASSERT_FALSE(second);
  EXPECT_TRUE(says(second.error().message(), "the run is still alive"));
}

TEST_F(Output, RefusedWhileAnotherProcessWritesIt) {
  write_past_checkpoint();
  die();
  const Bystander reader([] { open("out", O_RDONLY); });
  EXPECT_EQ(objection(), "");
  const Bystander writer([] { open("out", O_WRONLY); });
  EXPECT_TRUE(says(objection(), "(files_test) is still writing"));
}

TEST_F(Output, NotCutIfTheTailCannotBeKept) {
  write_past_checkpoint();
  die();
  options_.image_path = dir_ / "missing/app.hkc";
  const Status restarted = attempt([&] { restart(); });
  ASSERT_FALSE(restarted);
  EXPECT_TRUE(says(restarted.error().message(), "can't keep what was written"));
  EXPECT_EQ(contents_of("out"), "one two ");
}

// Too big to hash during the stall.
class BigOutput : public RoundTrip {
 protected:
  static constexpr off_t kSize = 6 << 20;

  int open_big(int flags) {
    const int fd = open_new("out", "", flags);
    EXPECT_EQ(ftruncate(fd, kSize), 0);
    lseek(fd, 0, SEEK_END);
    const std::array<timespec, 2> long_ago{{{1, 0}, {1, 0}}};
    futimens(fd, long_ago.data());
    return fd;
  }
};

TEST_F(BigOutput, MayGrowWhileItIsHashed) {
  const int fd = open_big(O_WRONLY);
  meanwhile_ = [&] { put(fd, "more"); };
  round_trip();
  EXPECT_EQ(std::filesystem::file_size("out"), kSize);
  ASSERT_EQ(pwrite(fd, "x", 1, kSize / 2), 1);
  die();
  EXPECT_TRUE(says(objection(), "has changed"));
}

TEST_F(BigOutput, AChangeBeforeItIsHashedIsNotTakenForTheCheckpoints) {
  struct Change {
    off_t offset;  // Of the descriptor at the checkpoint.
    off_t changed;
    bool grows;
  };
  for (const Change change : {Change{kSize, 0, true}, {kSize, kSize / 2, false}, {100, kSize / 2, true}}) {
    const int fd = open_big(O_RDWR);
    lseek(fd, change.offset, SEEK_SET);
    meanwhile_ = [&] {
      EXPECT_EQ(pwrite(fd, "x", 1, change.changed), 1);
      EXPECT_EQ(pwrite(fd, "x", change.grows, kSize), change.grows);
    };
    checkpoint();
    die();
    EXPECT_TRUE(says(objection(), "may have changed"));
  }
}

}  // namespace
}  // namespace hkc::host::files
