// Descriptors and output files, through libhkc.so and hkc-restart.
#include <gtest/gtest.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <optional>

#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace hkc::test {
namespace {

constexpr std::array kOutputs{"plain.out", "appended.out", "buffered.out", "reopened.out",
                              "reopened_raw.out"};

// random_descriptors, in a folder of its own.
class Job {
 public:
  // `wrapper` is a shell command that ends by running "$@".
  Job(int seed, bool preload, const std::string& wrapper = "exec \"$@\"") {
    write_file(folder_ / "input", std::string(50, 'i') + std::string(5000, 'j')).value();
    child_.emplace(Command{
        {"/bin/sh", "-c", wrapper, "sh", "env", "LD_PRELOAD=" + (preload ? built("lib/libhkc.so") : ""),
         built("programs/random_descriptors"), std::to_string(seed)},
        {{"HKC_DIR", images_.path()}},
        folder_.path()});
  }

  std::string step() {
    child_->write_input("\n");
    return child_->await_out("step ");
  }
  std::string request() {
    child_->signal(SIGUSR1);
    return child_->await_err("hkc: checkpoint ");
  }
  void checkpoint() {
    const std::string answer = request();
    if (answer.find("checkpoint saved") == std::string::npos) fail(Error{answer});
  }
  void kill() {
    child_->signal(SIGKILL);
    child_->wait();
  }
  Command restart_command(std::vector<std::string> flags = {}) const {
    flags.insert(flags.begin(), built("bin/hkc-restart"));
    flags.push_back(images_.path());
    return {flags};
  }
  void restart(const std::vector<std::string>& flags = {}) { child_.emplace(restart_command(flags)); }
  // What it wrote to its files.
  std::string finish(const std::string& folder = "") {
    child_->close_input();
    const Outcome outcome = child_->wait();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    std::string all;
    for (const char* name : kOutputs)
      all += *read_file((folder.empty() ? folder_.path() : folder) + "/" + name);
    return all;
  }

  const TempDir& folder() const { return folder_; }

 private:
  TempDir folder_;
  TempDir images_{TempDir::Place::memory};
  std::optional<Child> child_;
};

void expect_refused(const Command& command, std::string_view reason) {
  const Outcome outcome = run(command);
  EXPECT_EQ(outcome.status, 125);
  EXPECT_NE(outcome.err.find(reason), std::string::npos) << outcome.err;
}

TEST(FilesRestart, RandomDescriptorsAndOutputsEndAsIfUndisturbed) {
  const char* wanted = std::getenv("TEST_SEEDS");
  for (int seed = 0; seed < (wanted != nullptr ? std::stoi(wanted) : 4) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Job undisturbed(seed, false);
    Job job(seed, true);
    ASSERT_EQ(job.step(), undisturbed.step());
    for (int generation = 0; generation < 5; ++generation) {
      job.checkpoint();
      const std::string expected = undisturbed.step();
      ASSERT_EQ(job.step(), expected) << "after checkpoint " << generation;
      job.kill();
      job.restart();
      ASSERT_EQ(job.step(), expected) << "after restart " << generation;
    }
    EXPECT_TRUE(job.finish() == undisturbed.finish());
  }
}

TEST(FilesRestart, OutputsAreLeftToALiveOriginalAndToALiveCopy) {
  Job undisturbed(1, false);
  Job job(1, true);
  job.step();
  job.checkpoint();
  job.step();
  expect_refused(job.restart_command(), "the run is still alive");
  job.kill();
  job.restart();
  job.step();
  expect_refused(job.restart_command(), "the run is still alive");
  undisturbed.step();
  undisturbed.step();
  EXPECT_TRUE(job.finish() == undisturbed.finish());
}

TEST(FilesRestart, AChangedOutputNeedsTheOverride) {
  Job job(2, true);
  const std::string first = job.step();
  job.checkpoint();
  job.kill();
  const std::string edited = "S" + first.substr(1) + "\n";
  write_file(job.folder() / "plain.out", edited + "later\n").value();
  expect_refused(job.restart_command(), "plain.out has changed in the part written before the checkpoint");
  EXPECT_EQ(*read_file(job.folder() / "plain.out"), edited + "later\n");
  job.restart({"--files=cut"});
  job.finish();
  EXPECT_EQ(*read_file(job.folder() / "plain.out"), edited);
}

TEST(FilesRestart, AClosedOutputThatIsGoneOnlyGetsAWarning) {
  Job job(2, true);
  job.step();
  job.checkpoint();
  job.kill();
  std::filesystem::remove(job.folder() / "reopened.out");
  const Outcome outcome = run(job.restart_command());
  EXPECT_EQ(outcome.status, 0);
  EXPECT_NE(outcome.err.find("reopened.out, which the program had written, is gone"), std::string::npos)
      << outcome.err;
}

TEST(FilesRestart, AMovedFolderNeedsAMap) {
  Job job(3, true);
  job.step();
  job.checkpoint();
  const std::string second = job.step();
  const std::string written = job.finish();
  const TempDir elsewhere;
  std::filesystem::rename(job.folder().path(), elsewhere / "moved");
  expect_refused(job.restart_command(), "--map OLD=NEW");
  job.restart({"--map", job.folder().path() + "=" + elsewhere / "moved"});
  EXPECT_EQ(job.step(), second);
  EXPECT_TRUE(job.finish(elsewhere / "moved") == written);
}

TEST(FilesRestart, ARefusalLeavesTheProgramUnharmed) {
  Job undisturbed(4, false);
  Job job(4, true, R"(mkfifo p; (while echo; do sleep 0.1; done >p 2>&- &); exec "$@" 7<p)");
  ASSERT_EQ(job.step(), undisturbed.step());
  const std::string answer = job.request();
  EXPECT_NE(answer.find("start that with 7<&-"), std::string::npos) << answer;
  EXPECT_EQ(job.step(), undisturbed.step());
}

}  // namespace
}  // namespace hkc::test
