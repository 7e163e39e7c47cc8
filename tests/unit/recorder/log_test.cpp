#include "src/history/format/log.h"

#include <sys/stat.h>
#include <sys/syscall.h>

#include "tests/support/seccomp.h"
#include "tests/unit/recorder/recording.h"

namespace hkc::history {
namespace {

class HistoryLog : public Recording {
 protected:
  HistoryLog() {
    epoch_ = 1;
    EXPECT_EQ(log_.open(folder(), Log::IfMissing::create), 0);
    EXPECT_EQ(log_.begin_epoch({.number = 7}, 1), 0);
  }
  ~HistoryLog() override { log_.close(); }

  static void add(Log& log, std::string_view path) {
    ASSERT_EQ(log.lock(), 0);
    EXPECT_EQ(log.append({Action::created, path}), 0);
    log.unlock();
  }

  Log log_;
};

TEST(HistoryFrames, ARecordIsEncodedAsTheCodecDoes) {
  const Record record{
      Action::overwritten, std::string(300, 'p'), "other", {0100644, 1UL << 40, -5, 77}, UINT64_MAX, 128};
  char room[512];
  const std::string_view bytes = encode_record(
      {record.action, record.path, record.other, record.before, record.number, record.length}, room);
  EXPECT_EQ(bytes, encode(record));
  const RecordView view = view_record(bytes).value_or(RecordView{});
  char again[512];
  EXPECT_EQ(encode_record(view, again), bytes);
  EXPECT_THAT(encode_record(view, std::span(again).first(bytes.size() - 1)), IsEmpty());
  EXPECT_FALSE(view_record(bytes.substr(0, 100)));
}

TEST_F(HistoryLog, NoDamagedByteGoesUnnoticed) {
  const std::string bytes = contents_of(in_epoch("log"));
  ASSERT_TRUE(frame_at(bytes, 0));
  for (size_t index = 0; index < bytes.size(); ++index) {
    std::string damaged = bytes;
    damaged[index] ^= 1;
    EXPECT_FALSE(frame_at(damaged, 0)) << index;
    EXPECT_FALSE(frame_at(bytes.substr(0, index), 0)) << index;
  }
}

TEST_F(HistoryLog, AFrameThatADyingWriterLeftHidesNoLaterOnes) {
  add(log_, at("a"));
  add(log_, at("torn"));
  fs::resize_file(in_epoch("log"), fs::file_size(in_epoch("log")) - 20);
  add(log_, at("b"));
  EXPECT_THAT(name_changes(), ElementsAre("created a", "created b"));
}

TEST_F(HistoryLog, RanksBeginOneEpochAndOtherWritersFollow) {
  Log rank;
  ASSERT_EQ(rank.open(folder()), 0);
  for (int count = 0; count < 2; ++count) ASSERT_EQ(rank.begin_epoch({.number = 8}, 1), 0);
  rank.close();
  EXPECT_EQ(rank.epoch(), 2);
  EXPECT_EQ(records().back().action, Action::sealed);
  const uint64_t sealed_at = records().back().offset;
  add(log_, at("a"));
  epoch_ = 2;
  EXPECT_THAT(name_changes(), ElementsAre("created a"));
  EXPECT_EQ(records().front().before.size, sealed_at);
}

TEST_F(HistoryLog, ProcessesLoseNoFramesWithOrWithoutLocks) {
  constexpr int kEach = 300;
  for (const bool has_locks : {true, false}) {
    const auto add_many = [&] {
      for (int count = 0; count < kEach; ++count) add(log_, at("a"));
    };
    const int status = in_child([&] {
      if (!has_locks) test::refuse_call(SYS_fcntl, ENOSYS, 1, ~0U, F_SETLK);
      const pid_t other = fork();
      add_many();
      if (other == 0) _exit(0);
      waitpid(other, nullptr, 0);
    });
    EXPECT_EQ(status, 0);
  }
  EXPECT_EQ(records(Action::created).size(), 4 * kEach);
}

// The holder is stopped as strace or a debugger would stop it, and later goes on with its record.
TEST_F(HistoryLog, AStoppedHolderHoldsNobodyUpAndNoRecordIsLost) {
  ASSERT_EQ(join(folder()), 0);
  const pid_t holder = fork();
  if (holder == 0) {
    const bool done =
        log_.lock() == 0 && raise(SIGSTOP) == 0 && log_.append({Action::created, at("held")}) == 0;
    _exit(done && log_.last_appended_at() == records().back().offset ? 0 : 1);
  }
  int status = 0;
  waitpid(holder, &status, WUNTRACED);
  EXPECT_EQ(log_.lock(5'000'000), ETIMEDOUT);
  hooked_open(at("passed"), O_WRONLY | O_CREAT);
  EXPECT_EQ(in_child([&] { EXPECT_EQ(join(folder()), 0); }), 0);
  kill(holder, SIGCONT);
  waitpid(holder, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_THAT(name_changes(), ElementsAre("created passed", "created held"));
  EXPECT_EQ(log_.begin_epoch({.number = 8}, 1), 0);
}

TEST_F(HistoryLog, GivingUpKeepsTheFirstRecordAndNamesTheFile) {
  for (int count = 0; count < 10; ++count) add(log_, at("a"));
  ASSERT_EQ(log_.lock(), 0);
  ASSERT_EQ(log_.keep_link(make("old", "x").c_str(), "name"), 0);
  log_.give_up(at("b"), "why");
  log_.unlock();
  EXPECT_EQ(records().front().number, 7);
  EXPECT_THAT(name_changes(), ElementsAre("lost b", "lost "));
  EXPECT_FALSE(fs::exists(in_epoch("kept")));
  ASSERT_EQ(join(folder()), 0);
  hooked_open(at("c"), O_WRONLY | O_CREAT);
  EXPECT_EQ(records().size(), 3);
}

TEST_F(HistoryLog, ACopyKeepsItsOffsetAndItsHoles) {
  const Fd file(open(at("sparse").c_str(), O_RDWR | O_CREAT, 0600));
  ASSERT_EQ(pwrite(file.get(), "abc", 3, 4 << 20), 3);
  ASSERT_EQ(ftruncate(file.get(), 8 << 20), 0);
  ASSERT_EQ(log_.keep_copy(file.get(), 100, 6 << 20, "copy"), 0);
  EXPECT_TRUE(contents_of(in_epoch("kept/copy")) == contents_of(at("sparse")).substr(0, (6 << 20) + 100));
  struct stat status = {};
  stat(in_epoch("kept/copy").c_str(), &status);
  EXPECT_LT(status.st_blocks * 512, 4 << 20);
}

TEST_F(HistoryLog, OnlyAFolderThatIsTheUsersAloneIsUsed) {
  EXPECT_EQ(fs::status(folder()).permissions(), fs::perms::owner_all);
  fs::create_directory_symlink(folder(), at("link"));
  EXPECT_NE(log_.open(at("link")), 0);
  fs::permissions(folder(), fs::perms::all);
  EXPECT_EQ(log_.open(folder()), EPERM);
}

}  // namespace
}  // namespace hkc::history
