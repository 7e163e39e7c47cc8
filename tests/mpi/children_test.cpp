// Ranks that have child processes.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <filesystem>
#include <optional>

#include "src/base/directory.h"
#include "tests/mpi/support/job.h"

namespace hkc::test {
namespace {

class MpiChildren : public testing::Test {
 protected:
  static Words under_hkc() { return {built("bin/hkc"), "run", "--compress", "none", "--"}; }
  static Words children(const std::string& name) {
    return under_hkc() + Words{built("programs/mpi_children"), name};
  }

  MpiJob& start(int ranks, const Words& command, const Environment& env = {}) {
    return job_.emplace(mpirun(ranks) + command, folder_, env);
  }
  MpiJob& restart(int ranks, const Environment& env = {}) {
    return start(ranks, {built("bin/hkc-restart"), "hkc-images"}, env);
  }
  void save_and_kill() {
    job_->await_err("ready");
    job_->checkpoint();
    EXPECT_THAT(job_->kill_a_rank().err, testing::Not(testing::HasSubstr("not so")));
  }
  Outcome finish() {
    write_file(folder_ / "go", "").value();
    Outcome outcome = job_->wait();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(outcome.out, "done\n");
    return outcome;
  }

  TempDir folder_{TempDir::Place::memory};
  std::optional<MpiJob> job_;
};

TEST_F(MpiChildren, OneFromBeforeMpiInitIsSavedWithItsRank) {
  const char* script = "while kill -0 $$; do sleep 0.05; done >/dev/null 2>&1 & exec \"$0\" idle";
  start(2, under_hkc() + Words{"sh", "-c", script, built("programs/mpi_subject")});
  save_and_kill();
  restart(2);
  finish();
}

TEST_F(MpiChildren, ThatCountInASharedWindowAreSavedAtOneInstantWithAllRanks) {
  start(3, children("work"));
  save_and_kill();
  restart(3, {{"HKC_EXIT", "1"}}).await_err("ready");
  job_->checkpoint();
  EXPECT_EQ(job_->wait().status, 75);

  restart(3).await_err("ready");
  // Or a window's memory would outlast MPI_Win_free.
  for (const pid_t supervisor : job_->processes()) {
    const std::string folder = fmt::format("/proc/{}/fd/", supervisor);
    for (const std::string& number : list_directory(folder).value()) {
      std::error_code closed;
      EXPECT_THAT(std::filesystem::read_symlink(folder + number, closed).string(),
                  testing::Not(testing::HasSubstr("hkc-mpi-window")));
    }
  }
  finish();
}

TEST_F(MpiChildren, KeepAWindowThatTheirRanksHaveFreed) {
  start(3, children("freed"));
  save_and_kill();
  restart(3).await_err("ready");
  finish();
}

TEST_F(MpiChildren, OneThatIsMerelyLinkedWithMpiIsSavedWithItsRank) {
  start(2, children("tool"));
  save_and_kill();
  restart(2);
  finish();
  EXPECT_EQ(read_file(folder_ / "copied").value(), "text");
}

TEST_F(MpiChildren, ThatComeAndGoRefuseNoCheckpoint) {
  start(2, children("work")).await_err("ready");
  for (int count = 0; count < 6; ++count) job_->checkpoint(job_->processes().at(0));
  finish();
}

TEST_F(MpiChildren, WithAnObstacleThatPassesAreWaitedForByAllRanks) {
  start(3, children("pass"), {{"HKC_LOG", "debug"}}).await_err("ready");
  job_->signal(SIGUSR1);
  job_->await_err("an obstacle that may pass: rank 1");
  write_file(folder_ / "take", "").value();
  EXPECT_THAT(job_->await_err("hkc: checkpoint "), testing::HasSubstr("saved"));
  job_->kill_a_rank();
  restart(3);
  finish();
}

TEST_F(MpiChildren, WithAnObstacleThatStaysAreRefusedOnce) {
  start(3, children("pass"), {{"HKC_PATIENCE", "200ms"}}).await_err("ready");
  EXPECT_THAT(job_->request(), testing::HasSubstr("refused: rank 1"));
  write_file(folder_ / "take", "").value();
  job_->checkpoint();
  const std::string lines = finish().err;
  EXPECT_EQ(lines.find("refused"), lines.rfind("refused")) << lines;
}

TEST_F(MpiChildren, CannotSendInTheirRanksName) {
  start(2, children("send"));
  EXPECT_THAT(finish().err, testing::HasSubstr("is a forked child of an MPI rank"));
}

TEST_F(MpiChildren, DoNotWaitForAThreadThatTheyLack) {
  start(1, children("threads"));
  finish();
}

}  // namespace
}  // namespace hkc::test
