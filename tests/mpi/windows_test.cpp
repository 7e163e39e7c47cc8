// One-sided windows, with checkpoints and restarts in the middle of their epochs.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <optional>
#include <random>
#include <thread>

#include "src/store/sets.h"
#include "tests/mpi/support/job.h"

namespace hkc::test {
namespace {

class MpiWindows : public testing::Test {
 protected:
  static int setting(const char* variable, int otherwise) {
    const char* text = std::getenv(variable);
    return text != nullptr ? std::stoi(text) : otherwise;
  }
  static Words hkc_run() { return {built("bin/hkc"), "run", "--compress", "none", "--"}; }
  static Words program(const std::string& name) {
    return hkc_run() + Words{built("programs/mpi_windows"), name, std::to_string(setting("TEST_SEED", 1))};
  }
  static Words hkc_restart() { return {built("bin/hkc-restart"), "hkc-images"}; }

  MpiJob& start(const Words& argv) { return job_.emplace(argv, folder_, env_); }
  void save_and_kill() {
    job_->checkpoint();
    EXPECT_THAT(job_->kill_a_rank().err, testing::Not(testing::HasSubstr("not so")));
  }
  void finish() {
    write_file(folder_ / "go", "").value();
    const Outcome outcome = job_->wait();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(outcome.out, "done\n");
  }

  void restart_once(int ranks, const Words& command) {
    start(mpirun(ranks) + command).await_err("ready");
    save_and_kill();
    start(mpirun(ranks) + hkc_restart());
    finish();
  }

  void restart_at_random_moments(int ranks, const std::string& name) {
    std::mt19937 random(setting("TEST_SEED", 1));
    start(mpirun(ranks) + program(name)).await_err("ready");
    for (int life = setting("TEST_RESTARTS", 2); life > 0; --life) {
      std::this_thread::sleep_for(std::chrono::microseconds(random() % 30'000));
      save_and_kill();
      start(mpirun(ranks) + hkc_restart()).await_err("ready");
    }
    finish();
  }

  TempDir folder_{TempDir::Place::memory};
  Environment env_;
  std::optional<MpiJob> job_;
};

TEST_F(MpiWindows, EpochsOfEveryKindGoOnAfterARestart) {
  restart_once(3, program("epochs"));
  // Only one image has the shared window, whose three parts take 7.2 MB.
  const std::vector<store::ListedImage> images =
      store::list_sets(folder_ / "hkc-images").value().front().images;
  const auto bytes = [&](int rank) { return images.at(rank).totals.raw - images.at(rank).totals.zero; };
  EXPECT_GT(bytes(0), bytes(1) + 3'000'000);
}

TEST_F(MpiWindows, RandomCallsLoseAndRepeatNothing) { restart_at_random_moments(3, "random"); }

TEST_F(MpiWindows, ASharedOneMayBeHalfMadeAtTheCheckpoint) { restart_at_random_moments(2, "making"); }

TEST_F(MpiWindows, TheFileOfOneThatWasHalfMadeAtTheKillIsNotInTheWay) {
  start(mpirun(2) + program("slowly")).await_err("ready");
  job_->checkpoint();
  write_file(folder_ / "make", "").value();
  const std::string file = "/dev/shm/" + job_->await_err("hkc-mpi-window-");
  job_->kill_a_rank();
  EXPECT_EQ(access(file.c_str(), F_OK), 0);
  start(mpirun(2) + hkc_restart());
  finish();
  EXPECT_NE(access(file.c_str(), F_OK), 0);
}

TEST_F(MpiWindows, ATargetThatComputesServesLocks) { restart_once(2, program("computing")); }

TEST_F(MpiWindows, MayBeDeviceMemory) {
  env_["LD_LIBRARY_PATH"] = built("lib/softgpu") + ":" + mpi_environment()["LD_LIBRARY_PATH"];
  restart_once(2, program("device"));
}

TEST_F(MpiWindows, WorkFromFortran) {
  if (run({{"sh", "-c", "command -v gfortran"}}).status != 0) GTEST_SKIP() << "there is no gfortran";
  const Outcome compiled =
      run({{mpi_program("mpif90"), "-o", "windows", source("tests/mpi/programs/windows.f90")},
           {{"OMPI_FC", "gfortran"}},
           folder_.path()});
  ASSERT_EQ(compiled.status, 0) << compiled.err;
  restart_once(2, hkc_run() + Words{"./windows"});
}

TEST_F(MpiWindows, APlacementThatSplitsASharedOneIsRefused) {
  const std::string hosts = source("tests/mpi/hosts.sh");
  if (const Outcome trial = run({{hosts, "true"}}); trial.status != 0)
    GTEST_SKIP() << "no test hosts: " << trial.err;
  const auto on = [&](const char* places) { return Words{hosts} + mpirun(2) + Words{"--host", places}; };
  start(mpirun(2) + program("random")).await_err("ready");
  save_and_kill();
  const Outcome split = start(on("10.77.0.2,10.77.0.3") + hkc_restart()).wait();
  EXPECT_EQ(split.status, 125);
  EXPECT_THAT(split.err, testing::HasSubstr("ranks 0 and 1 share a window from MPI_Win_allocate_shared, and "
                                            "would now run on host2 and host3"));
  start(on("10.77.0.4:2") + hkc_restart());
  finish();
}

TEST_F(MpiWindows, MistakesGetTheirErrors) {
  const Outcome outcome = start(mpirun(2) + program("mistakes")).wait();
  EXPECT_THAT(outcome.err,
              testing::HasSubstr("rank 1: in a one-sided call by rank 0: the memory is not attached"));
}

}  // namespace
}  // namespace hkc::test
