// hkc run --supervise around mpirun, and --resume under it.
#include <gmock/gmock.h>

#include <csignal>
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

TEST(MpiSupervised, ACrashBeforeTheFirstCheckpointIsUndoneForAllRanks) {
  const TempDir folder(TempDir::Place::memory);
  // The mark is in a version control folder, which no undo touches.
  const char* script = R"(
    echo $OMPI_COMM_WORLD_RANK >>log
    until [ $(wc -l <log) -ge 2 ]; do sleep 0.05; done
    if [ $OMPI_COMM_WORLD_RANK = 1 ] && mkdir -p .git && mkdir .git/died; then kill -9 $$; fi)";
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
