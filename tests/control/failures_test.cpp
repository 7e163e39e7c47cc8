#include <csignal>
#include <filesystem>
#include <thread>

#include "src/base/file.h"
#include "tests/control/subject.h"

namespace hkc::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Failures : public SubjectTest {
 protected:
  // Returns the reason. Even a request to exit must leave the program running.
  std::string refusal(bool exit = false) {
    const Outcome asked = hkc(exit ? Words{"checkpoint", "--exit", pid()} : Words{"checkpoint", pid()});
    EXPECT_EQ(asked.status, 1);
    EXPECT_EQ(asked.out, "");
    EXPECT_EQ(child_->await_err("hkc: checkpoint refused: ") + "\n", asked.err);
    EXPECT_THAT(asked.err, HasSubstr("; "));
    ask("count");
    return asked.err;
  }

  // The file history goes on once a snapshot has begun it, and so does the run's lock.
  long descriptors_of_the_history() const {
    long count = 0;
    for (const auto& entry : std::filesystem::directory_iterator(fmt::format("/proc/{}/fd", child_->pid()))) {
      std::error_code closed;
      const std::string path = std::filesystem::read_symlink(entry, closed);
      count += path.find(".history") != std::string::npos || path.ends_with(".alive") ? 1 : 0;
    }
    return count;
  }
};

const Words kPoints{"checkpoint.folder",   "checkpoint.freeze", "checkpoint.open", "checkpoint.suspend",
                    "checkpoint.snapshot", "image.write",       "image.sync",      "image.publish"};

TEST_F(Failures, AnErrorAtAnyStepLeavesTheProgramAsItWas) {
  for (const std::string& point : kPoints) {
    SCOPED_TRACE(point);
    start({{"HKC_FAULT", point + ":error"}});
    ASSERT_EQ(ask("cuda"), 0);
    const long descriptors = settled("descriptors");
    refusal();
    refusal(true);
    const long after = settled("descriptors");
    EXPECT_EQ(after - descriptors, descriptors_of_the_history());
    EXPECT_LE(after - descriptors, 4);
    EXPECT_EQ(finish().status, 0);
    EXPECT_THAT(images(), IsEmpty());
  }
}

TEST_F(Failures, AKillAtAnyStepLeavesNoFileAndSparesEarlierImages) {
  start();
  const std::string earlier = checkpoint();
  for (const std::string& point : kPoints) {
    SCOPED_TRACE(point);
    restart(earlier, {{"HKC_FAULT", point + ":kill"}, {"HKC_KEEP", "1"}});
    EXPECT_EQ(hkc({"checkpoint", pid()}).status, 1);
    // Where only the writer dies, the program lives.
    EXPECT_EQ(finish().status, point.starts_with("image.") ? 0 : 128 + SIGKILL);
    EXPECT_THAT(images(), ElementsAre(1));
  }
  EXPECT_EQ(hkc({"verify", earlier}).status, 0);
}

TEST_F(Failures, ADeviceThatDoesNotComeBackFinishesTheImageAndExits75) {
  start({{"HKC_FAULT", "checkpoint.resume:error"}});
  ask("count");
  const std::string image = checkpoint();
  const Outcome outcome = child_->wait();
  EXPECT_EQ(outcome.status, 75);
  EXPECT_THAT(outcome.err, HasSubstr("the driver will not run the program again"));
  EXPECT_EQ(run({{built("bin/hkc-restart"), image}, {{"HKC_FAULT", "restart.resume:error"}}}).status, 125);
  restart(image);
  EXPECT_EQ(ask("count"), 2);
}

TEST_F(Failures, AnImageOverTheLimitOnFilesIsRefusedUntilThatIsRaised) {
  start();
  ask("small-files");
  EXPECT_THAT(refusal(), HasSubstr("ulimit -f"));
  EXPECT_THAT(refusal(true), HasSubstr("ulimit -f"));
  EXPECT_THAT(images(), IsEmpty());
  ask("any-files");
  checkpoint();
}

TEST_F(Failures, AStderrThatNobodyReadsDoesNotKillTheProgram) {
  start();
  ASSERT_EQ(ask("break-stderr"), 0);
  for (int i = 0; i < 3; ++i) checkpoint();
  EXPECT_EQ(finish().status, 0);
}

TEST_F(Failures, TooFewDescriptorsAreRefusedUntilThereAreMore) {
  start();
  ask("few-descriptors");
  refusal();
  ask("many-descriptors");
  checkpoint();
}

TEST_F(Failures, AFolderThatVanishedIsMadeAgain) {
  start();
  checkpoint();
  std::filesystem::remove_all(folder_ / "hkc-images");
  checkpoint();
  EXPECT_THAT(images(), ElementsAre(2));
}

TEST_F(Failures, AFolderThatCannotBeMadeIsWarnedOfUnasked) {
  write_file(folder_ / "file", "").value();
  start({{"HKC_DIR", "file/images"}});
  EXPECT_THAT(child_->await_err("hkc: warning: "), HasSubstr("HKC_DIR"));
  EXPECT_THAT(refusal(), HasSubstr("file/images"));
}

TEST_F(Failures, ABlockerIsWarnedOfOnceAndShownInTheStatus) {
  start();
  EXPECT_THAT(hkc({"status", pid()}).out, testing::ContainsRegex("blockers +none"));
  ask("block");
  EXPECT_THAT(child_->await_err("hkc: warning: a checkpoint would be refused"), HasSubstr("netlink"));
  EXPECT_THAT(hkc({"status", pid()}).out, testing::ContainsRegex("blocker +[^\n]*netlink"));
  EXPECT_THAT(refusal(), HasSubstr("netlink"));
  ask("unblock");
  const std::string image = checkpoint();
  EXPECT_THAT(hkc({"status", pid()}).out, HasSubstr(image));
  EXPECT_EQ(count_lines(finish().err, "warning"), 1U);
}

TEST_F(Failures, AProgramThatExitsWaitsForItsImage) {
  start({{"HKC_COMPRESS", "7"}});
  ask("fill");
  begin_checkpoint();
  const Outcome outcome = finish();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("checkpoint saved"));
  EXPECT_THAT(images(), ElementsAre(1));
}

TEST_F(Failures, AProgramThatIsKilledStillGetsItsImage) {
  start({{"HKC_COMPRESS", "7"}});
  ask("fill");
  const long sum = ask("sum");
  begin_checkpoint();
  child_->signal(SIGKILL);
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (images().empty() && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_EQ(child_->wait().status, 128 + SIGKILL);
  restart(folder_ / "hkc-images");
  EXPECT_EQ(ask("sum"), sum);
}

}  // namespace
}  // namespace hkc::test
