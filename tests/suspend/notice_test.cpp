// The last checkpoint before a kill: its base, HKC_GRACE and HKC_WATCH.
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "src/base/settings/settings.h"
#include "src/image/reader.h"
#include "tests/suspend/requests.h"

namespace hkc::test {
namespace {

using testing::HasSubstr;

class Notice : public testing::Test {
 protected:
  Holder& start(const Environment& env) {
    holder_.emplace(Environment{{"HKC_EXIT_SIGNAL", "TERM"}, {"HKC_KEEP", "1"}} + env);
    holder_->order("allocate 8 2000000");
    return *holder_;
  }

  std::string await_image() {
    const std::string_view saved = "checkpoint saved: ";
    const std::string line = holder_->process().await_err(saved);
    const size_t start = line.find(saved) + saved.size();
    return line.substr(start, line.rfind(".hkc") + 4 - start);
  }

  // The newest image.
  std::string await_exit() {
    const Outcome ended = holder_->await_end();
    EXPECT_EQ(ended.status, kExitCheckpointed) << ended.err;
    const size_t start = ended.err.find('/', ended.err.rfind("checkpoint saved: "));
    return ended.err.substr(start, ended.err.find(".hkc", start) + 4 - start);
  }

  std::string give_notice() {
    holder_->order("change 1");
    holder_->process().signal(SIGTERM);
    return await_exit();
  }

  // Its path, or "none".
  static std::string base_of(const std::string& image) {
    const std::optional<image::Base> base = image::Reader::open(image)->manifest().base;
    return base ? (std::filesystem::path(image).parent_path() / base->name).string() : "none";
  }

  // Changes one byte, and leaves the size and the tables as they are.
  static void damage(const std::string& image) {
    usleep(20'000);  // The times of files are coarse.
    std::fstream file(image);
    const auto middle = static_cast<std::streamoff>(std::filesystem::file_size(image) / 2);
    const int byte = file.seekg(middle).get();
    file.seekp(middle).put(static_cast<char>(~byte));
  }

  void expect_restart(const std::string& image) {
    holder_->restart(image);
    EXPECT_EQ(holder_->ask("check"), "ok");
  }

  TempDir folder_;
  std::optional<Holder> holder_;
};

TEST_F(Notice, GivesADeltaWhoseBasesStayFromLifeToLife) {
  for (const std::string path : {"driver", "direct"}) {
    std::string newest = start({{"HKC_DATA_PATH", path}}).checkpoint();
    const uint64_t full = std::filesystem::file_size(newest);
    for (int life = 0; life < 2; ++life) {
      const std::string image = give_notice();
      EXPECT_EQ(base_of(image), newest);
      EXPECT_LT(std::filesystem::file_size(image), full / 2);
      expect_restart(newest = image);
    }
    EXPECT_EQ(base_of(holder_->checkpoint()), "none");
  }
}

TEST_F(Notice, GivesADeltaOfAScriptsProgramToo) {
  holder_.emplace(Environment{{"HKC_EXIT_SIGNAL", "TERM"}}, TempDir::Place::memory,
                  std::vector<std::string>{"sh", "-c", R"("$0"; exit)"});
  holder_->order("allocate 16 2000000");
  const uint64_t full = std::filesystem::file_size(holder_->checkpoint());
  const std::string image = give_notice();
  EXPECT_LT(std::filesystem::file_size(image), full / 2);
  expect_restart(image);
}

TEST_F(Notice, AChainThatHasGrownLargeIsBegunAfresh) {
  start({}).order("allocate 8 4000000");
  int deltas = -1;
  for (std::string image; deltas < 1 || base_of(image) != "none"; ++deltas) {
    ASSERT_LT(deltas, 4);
    if (!image.empty()) expect_restart(image);
    holder_->order("change 48");
    image = give_notice();
  }
}

TEST_F(Notice, ADeltaThatIsCopiedAloneIsRefusedAndAFlatOneRestarts) {
  start({}).checkpoint();
  const std::string image = give_notice();
  const std::string copy = folder_ / std::filesystem::path(image).filename().string();
  std::filesystem::copy_file(image, copy);
  const Outcome refused = run({{built("bin/hkc-restart"), copy}});
  EXPECT_EQ(refused.status, kExitFailure);
  EXPECT_THAT(refused.err, HasSubstr("needs the images before it"));
  ASSERT_EQ(run({{built("bin/hkc"), "flatten", image, "-o", folder_ / "flat.hkc"}}).status, 0);
  expect_restart(folder_ / "flat.hkc");
}

TEST_F(Notice, IsFullIfAskedOrWithNoSoundBase) {
  start({{"HKC_EXIT_IMAGE", "full"}}).checkpoint();
  EXPECT_EQ(base_of(give_notice()), "none");

  start({}).checkpoint();
  must_ask({"checkpoint", "--exit"}, holder_->process());
  EXPECT_EQ(base_of(await_exit()), "none");

  std::filesystem::remove(start({}).checkpoint());
  EXPECT_EQ(base_of(give_notice()), "none");

  const std::string image = start({}).checkpoint();
  std::filesystem::rename(image, holder_->folder() / "mine.hkc");
  expect_restart(holder_->folder() / "mine.hkc");
  EXPECT_EQ(base_of(give_notice()), "none");
}

TEST_F(Notice, NeverBuildsOnAFileThatSomebodyHasWrittenTo) {
  damage(start({}).checkpoint());
  const std::string full = give_notice();
  EXPECT_EQ(base_of(full), "none");
  expect_restart(full);
  const std::string delta = give_notice();
  ASSERT_EQ(base_of(delta), full);
  expect_restart(delta);
  damage(full);
  EXPECT_EQ(base_of(give_notice()), "none");
}

TEST_F(Notice, LeavesASecondFullImageToFallBackOn) {
  start({{"HKC_KEEP", "2"}}).checkpoint();
  const std::string base = holder_->checkpoint();
  expect_restart(give_notice());
  give_notice();
  damage(base);
  expect_restart(holder_->folder().path());
}

// A restart may have passed over it for damage.
TEST_F(Notice, NeverBuildsOnALaterImageOfAnEarlierLife) {
  const std::string first = start({{"HKC_KEEP", "0"}}).checkpoint();
  holder_->checkpoint();
  expect_restart(first);
  EXPECT_EQ(base_of(give_notice()), first);
}

TEST_F(Notice, BuildsOnTheNewestCopyInTheSharedFolder) {
  Holder& holder = start({{"HKC_LEVELS", "local:1,shared:2"}, {"HKC_LOCAL_DIR", folder_.path()}});
  holder.checkpoint();
  const std::string flushed = std::filesystem::path(holder.checkpoint()).filename();
  holder.process().await_err("flushed to the shared level");
  holder.checkpoint();
  const std::string image = give_notice();
  EXPECT_EQ(base_of(image), holder.folder() / flushed);
  for (const auto& entry : std::filesystem::directory_iterator(folder_.path()))
    std::filesystem::remove_all(entry);
  expect_restart(image);
}

TEST_F(Notice, GraceMeasuresByItselfAndImpliesTheSignal) {
  start({{"HKC_GRACE", "1s"}, {"HKC_EXIT_SIGNAL", "none"}});
  await_image();
  const std::string image = give_notice();
  EXPECT_NE(base_of(image), "none");
  expect_restart(image);
}

// Or the signal would kill the program, and its script would go on without it.
TEST_F(Notice, GraceGivenAtARestartReachesAllProcessesAndYieldsToTheImagesSignal) {
  for (const auto& [name, number] : {std::pair("none", SIGTERM), std::pair("USR2", SIGUSR2)}) {
    holder_.emplace(Environment{{"HKC_EXIT_SIGNAL", name}}, TempDir::Place::memory,
                    std::vector<std::string>{"sh", "-c", R"(cat | "$0")"});
    holder_->restart(holder_->checkpoint(), {{"HKC_GRACE", "10m"}});
    holder_->order("sync");
    kill(-holder_->process().pid(), number);
    expect_restart(await_exit());
  }
}

TEST_F(Notice, GraceWarnsEarlyOfANoticeThatIsTooShort) {
  start({{"HKC_GRACE", "0.001s"}});
  EXPECT_THAT(holder_->process().await_err("warning: a notice of"), HasSubstr("is too short for this job"));
  expect_restart(give_notice());
}

TEST_F(Notice, WatchRunsItsCommandOutsideTheJobUntilItSucceeds) {
  const std::string runs = folder_ / "runs";
  const std::string notice = folder_ / "notice";
  Holder& holder = start(
      {{"HKC_WATCH", R"(echo "$LD_PRELOAD" >>"$RUNS"; rm "$NOTICE")"}, {"RUNS", runs}, {"NOTICE", notice}});
  while (!std::filesystem::exists(runs)) usleep(5000);
  EXPECT_THAT(must_ask({"status"}, holder.process()), testing::Not(HasSubstr("processes")));
  const std::string base = holder.checkpoint();
  write_file(notice, "").value();
  const std::string image = await_exit();
  EXPECT_EQ(base_of(image), base);
  EXPECT_THAT(read_file(runs).value(), testing::Not(HasSubstr("libhkc")));

  holder.restart(image, {{"HKC_WATCH", fmt::format("until test -e '{}'; do sleep 0.02; done", notice)}});
  EXPECT_EQ(holder.ask("check"), "ok");
  write_file(notice, "").value();
  await_exit();
}

TEST_F(Notice, WatchWarnsOfACommandThatCannotRun) {
  for (const std::string& command : {folder_ / "missing", std::string("test -e 'it"), std::string("-x")}) {
    start({{"HKC_WATCH", command}}).process().await_err("the shell can't run HKC_WATCH's command");
    EXPECT_EQ(holder_->finish().status, 0);
  }
  EXPECT_EQ(apply_settings({}, {"HKC_WATCH=Off"})->watch, "");
  EXPECT_FALSE(apply_settings({}, {"HKC_WATCH=yes"}));
}

// Each child keeps the pipe open for as long as it lives.
TEST_F(Notice, WatchLeavesNothingRunningAfterAFailureOrAHang) {
  ASSERT_EQ(mkfifo((folder_ / "pipe").c_str(), 0600), 0);
  for (const std::string end : {"false", "wait"}) {
    Child reader({{"cat", folder_ / "pipe"}});
    start({{"HKC_WATCH",
            R"(exec >"$PIPE"; sleep 60 & setsid sh -c 'echo up; exec sleep 60' & sleep 0.1; )" + end},
           {"PIPE", folder_ / "pipe"}});
    reader.await_out("up");
    holder_->finish();
    EXPECT_EQ(reader.wait(std::chrono::seconds(30)).status, 0);
  }
}

TEST_F(Notice, WatchRunsWhereTheJobWasStartedAndFollowsARestartsVariables) {
  std::filesystem::create_directory(folder_ / "below");
  const std::string hkc = built("bin/hkc");
  Child job(
      {{hkc, "run", "--watch", R"(test -e "$NOTICE")", "--", "sh", "-c", "cd below; echo up; read line"},
       {{"NOTICE", "first"}},
       folder_.path()});
  job.await_out("up");
  must_ask({"checkpoint", "--exit"}, job);
  job.wait();
  write_file(folder_ / "second", "").value();
  Child again({{built("bin/hkc-restart"), "--env", "NOTICE=second", "hkc-images"}, {}, folder_.path()});
  EXPECT_EQ(again.wait(std::chrono::seconds(30)).status, kExitCheckpointed);
}

TEST_F(Notice, AnAuditHeedsNone) {
  run({{built("bin/hkc"), "audit", "--", "sleep", "0.4"},
       {{"HKC_WATCH", "true"}, {"HKC_GRACE", "0.1s"}},
       folder_.path()});
  EXPECT_FALSE(std::filesystem::exists(folder_ / "hkc-images"));
}

}  // namespace
}  // namespace hkc::test
