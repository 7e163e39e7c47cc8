// hkc run --supervise around mpirun, and --resume under it.
#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "src/control/client.h"
#include "tests/mpi/support/job.h"

namespace hkc::test {
namespace {

std::vector<control::Endpoint> await_ranks_under(pid_t supervisor, size_t ranks) {
  for (const auto deadline = std::chrono::steady_clock::now() + kPatience;
       std::chrono::steady_clock::now() < deadline;) {
    std::vector<control::Endpoint> found = control::find_descendants(supervisor);
    if (found.size() == ranks) return found;
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  fail(error("the ranks did not come back"));
}

TEST(MpiSupervised, OutlivesALostRankAndARequestToExitAndIsNotResumedOnceFinished) {
  using testing::HasSubstr;
  const TempDir folder(TempDir::Place::memory);
  const Words hkc_run{built("bin/hkc"), "run"};
  const Words program{"--", built("programs/mpi_subject"), "random", "3"};

  MpiJob supervised(
      hkc_run + Words{"--supervise", "--"} + mpirun(3) + Words(program.begin() + 1, program.end()), folder);
  supervised.await_err("ready");
  supervised.checkpoint();
  kill(await_ranks_under(supervised.pid(), 3)[1].pid, SIGKILL);
  EXPECT_THAT(supervised.await_err("hkc: resuming"), HasSubstr("from checkpoint 1"));
  await_ranks_under(supervised.pid(), 3);
  supervised.signal(SIGTERM);
  const Outcome stopped = supervised.wait();
  EXPECT_EQ(stopped.status, 75) << stopped.err;

  write_file(folder / "go", "").value();
  const Words resume = mpirun(3) + hkc_run + Words{"--resume"} + program;
  const Outcome resumed = MpiJob(resume, folder).wait();
  EXPECT_EQ(resumed.status, 0);
  EXPECT_THAT(resumed.err, HasSubstr("from checkpoint 2"));
  EXPECT_THAT(resumed.out, HasSubstr("done\n"));

  const Outcome afresh = MpiJob(resume, folder).wait();
  EXPECT_EQ(afresh.status, 0);
  EXPECT_THAT(afresh.err, testing::AllOf(HasSubstr("ready"), testing::Not(HasSubstr("resuming"))));
}

TEST(MpiSupervised, InputThatTheLauncherWasStillPassingOnRefusesARestart) {
  const TempDir folder(TempDir::Place::memory);
  // Rank 0 takes a line, so its pipe is empty at the checkpoint.
  const Words reader{"sh", "-c", R"([ $OMPI_COMM_WORLD_RANK != 0 ] || read -r line; exec "$@")", "sh"};
  const Words piped{"bash", "-c", R"(exec "$@" < <(echo one; exec sleep 600 2>&-))", "bash"};
  MpiJob supervised(piped +
                        Words{built("bin/hkc"), "run", "--supervise", "--retries=1", "--backoff=0", "--"} +
                        mpirun(2) + reader + Words{built("programs/mpi_subject"), "random", "3"},
                    folder);
  supervised.await_err("ready");
  supervised.checkpoint();
  kill(await_ranks_under(supervised.pid(), 2)[1].pid, SIGKILL);
  supervised.await_err("the launcher was still passing on standard input");
  EXPECT_NE(supervised.wait().status, 0);
}

// Each rank is on a node of its own, and has a command of its own.
Words on_two_nodes(const std::string& seeds) {
  return mpirun(2) + Words{"bash", "-c",
                           R"(HKC_NODE=n$OMPI_COMM_WORLD_RANK exec "$@" ${0:OMPI_COMM_WORLD_RANK:1})", seeds};
}

size_t stored_on_nodes(const TempDir& folder) {
  return std::ranges::count_if(
      std::filesystem::recursive_directory_iterator(folder / "local"), [](const auto& entry) {
        return entry.path().filename().string().find("mpi_subject-") != std::string::npos;
      });
}

TEST(MpiSupervised, RanksAreComparedOneByOneAndAFinishClearsEveryNode) {
  for (const bool by_hand : {false, true}) {
    const TempDir folder(TempDir::Place::memory);
    const auto job = [](const std::string& seeds) {
      return on_two_nodes(seeds) + Words{built("bin/hkc"),
                                         "run",
                                         "--resume",
                                         "--job=sim",
                                         "--exit",
                                         "--levels=partner",
                                         "--local-dir=local",
                                         "--",
                                         built("programs/mpi_subject"),
                                         "random"};
    };
    MpiJob first(job("11"), folder);
    first.await_err("ready");
    first.checkpoint();
    ASSERT_EQ(first.wait().status, 75);
    EXPECT_THAT(MpiJob(job("12"), folder).wait().err,
                testing::HasSubstr("rank 1 of the job sim is unfinished"));
    EXPECT_EQ(stored_on_nodes(folder), 4U);
    write_file(folder / "go", "").value();
    const Words restart =
        mpirun(2) + Words{"bash", "-c", R"(HKC_NODE=n$OMPI_COMM_WORLD_RANK exec "$0" hkc-images)",
                          built("bin/hkc-restart")};
    const Outcome outcome = MpiJob(by_hand ? restart : job("11"), folder).wait();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(stored_on_nodes(folder), 0U) << by_hand << outcome.err;
  }
}

TEST(MpiSupervised, TheSupervisorClearsNodesThatItCannotSee) {
  const TempDir folder(TempDir::Place::memory);
  MpiJob job(Words{built("bin/hkc"), "run", "--supervise", "--levels=local", "--local-dir=local", "--"} +
                 mpirun(2) + Words{"-x", "HKC_NODE=far", built("programs/mpi_subject"), "random", "1"},
             folder);
  job.await_err("ready");
  job.checkpoint();
  EXPECT_EQ(stored_on_nodes(folder), 2U);
  write_file(folder / "go", "").value();
  EXPECT_EQ(job.wait().status, 0);
  EXPECT_EQ(stored_on_nodes(folder), 0U);
}

TEST(MpiSupervised, ACrashBeforeTheFirstCheckpointIsUndoneForAllRanks) {
  const TempDir folder(TempDir::Place::memory);
  // The mark is in a cache, which no undo touches.
  const char* script = R"(
    echo $OMPI_COMM_WORLD_RANK >>log
    until [ $(wc -l <log) -ge 2 ]; do sleep 0.05; done
    if [ $OMPI_COMM_WORLD_RANK = 1 ] && mkdir -p __pycache__ && mkdir __pycache__/died; then kill -9 $$; fi)";
  const Outcome outcome =
      MpiJob(Words{built("bin/hkc"), "run", "--supervise", "--"} + mpirun(2) + Words{"sh", "-c", script},
             folder)
          .wait();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, testing::HasSubstr("restarting"));
  EXPECT_THAT(read_file(folder / "log").value(), testing::AnyOf("0\n1\n", "1\n0\n")) << outcome.err;
}

}  // namespace
}  // namespace hkc::test
