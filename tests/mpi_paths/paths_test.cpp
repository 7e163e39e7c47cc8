// Jobs under the real mpirun.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <optional>
#include <random>
#include <thread>

#include "tests/mpi/support/job.h"

namespace hkc::test {
namespace {

using testing::HasSubstr;
using testing::Not;

int number_in(const char* variable, int otherwise) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::stoi(text) : otherwise;
}

Words program(const std::string& pattern, const Words& flags = {}) {
  return Words{built("bin/hkc"), "run", "--compress", "none"} + flags +
         Words{"--", built("programs/mpi_paths"), pattern};
}
Words restart() { return {built("bin/hkc-restart"), "hkc-images"}; }

Words on_hosts(int ranks, const std::string& hosts, const std::string& order) {
  return Words{source("tests/mpi/hosts.sh")} + mpirun(ranks) +
         Words{"--host", hosts, "--map-by", order, "--rank-by", order};
}
bool has_test_hosts() { return run({{source("tests/mpi/hosts.sh"), "true"}}).status == 0; }

class MpiPaths : public testing::Test {
 protected:
  void tell(const std::string& file) const { write_file(folder_ / file, "").value(); }
  MpiJob& start(const Words& argv, const Environment& env = {}) { return job_.emplace(argv, folder_, env); }

  Outcome finish() {
    tell("go");
    Outcome outcome = job_->wait();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.out, HasSubstr("done\n"));
    return outcome;
  }

  // A job that has lost a message would hang, and could still be saved. So it must get on after each.
  void checkpoint_at_random(int times) {
    for (; times > 0; --times) {
      for (int rounds = 0; rounds < 2; ++rounds) job_->await_err("ready");
      std::this_thread::sleep_for(std::chrono::microseconds(random_() % 5000));
      job_->checkpoint();
    }
  }

  // Starts the program with the first of `launchers`, and restarts it with each of the others.
  Outcome move_about(const Words& command, const std::vector<Words>& launchers, int last_rounds = 0) {
    start(launchers.front() + command);
    for (size_t life = 1; life < launchers.size(); ++life) {
      checkpoint_at_random(number_in("TEST_CHECKPOINTS", 4));
      job_->signal(SIGTERM);
      EXPECT_THAT(job_->wait().err, Not(HasSubstr("not so")));
      start(launchers[life] + restart());
    }
    for (; last_rounds > 0; --last_rounds) job_->await_err("ready");
    checkpoint_at_random(1);
    return finish();
  }

  // With the ranks' proxies stopped.
  void expect_a_rally() {
    std::vector<pid_t> proxies;
    for (int left = 2; left > 0; --left) {
      const std::string line = job_->await_err(" has the proxy ");
      proxies.push_back(std::stoi(line.substr(line.rfind(' '))));
    }
    job_->checkpoint();
    for (const pid_t each : proxies) kill(each, SIGSTOP);
    tell("start");
    const Status rallied = attempt([&] { job_->await_err("rallied", std::chrono::seconds(30)); });
    for (const pid_t each : proxies) kill(each, SIGCONT);
    EXPECT_TRUE(rallied);
    finish();
  }

  std::mt19937 random_{static_cast<unsigned>(number_in("TEST_SEED", 1))};
  TempDir folder_{TempDir::Place::memory};
  std::optional<MpiJob> job_;
};

TEST_F(MpiPaths, RanksOfOneHostNeedNoProxyAfterACheckpointOrARestart) {
  start(mpirun(2) + program("rally"), {{"HKC_LOG", "debug"}});
  expect_a_rally();
  for (const char* file : {"start", "go"}) unlink((folder_ / file).c_str());
  start(mpirun(2) + restart(), {{"HKC_LOG", "debug"}});
  expect_a_rally();
}

TEST_F(MpiPaths, AFloodLosesNothingAtCheckpointsAndRestarts) {
  move_about(program("flood"), {mpirun(2), mpirun(2)});
}

TEST_F(MpiPaths, AFloodLosesNothingWhenRanksChangeNeighbours) {
  if (!has_test_hosts()) GTEST_SKIP() << "no test hosts";
  const std::string two = "10.77.0.2:2,10.77.0.3:2";
  move_about(program("flood"), {on_hosts(4, two, "slot"), on_hosts(4, two, "node"), mpirun(4)});
}

TEST_F(MpiPaths, ShortMessagesGoRoundAFullRingAndKeepTheirOrder) {
  start(mpirun(2) + program("overflow")).await_err("ready");
  job_->checkpoint();
  finish();
  start(mpirun(2) + restart());
  finish();
}

constexpr const char* kHandedOver = "Open MPI carries out collectives";

TEST_F(MpiPaths, CollectivesOnOneHostStayWithTheRanks) {
  start(mpirun(3) + program("collectives"), {{"HKC_LOG", "debug"}});
  for (int rounds = 0; rounds < 12; ++rounds) job_->await_err("ready");
  EXPECT_THAT(finish().err, Not(HasSubstr(kHandedOver)));
}

TEST_F(MpiPaths, CollectivesThatAreHandedOverSurviveCheckpointsAndRestarts) {
  const Words command = program("collectives", {"--collectives", "open-mpi"});
  const Words launcher = mpirun(3) + Words{"-x", "HKC_LOG=debug"};
  EXPECT_THAT(move_about(command, {launcher, launcher}).err, HasSubstr(kHandedOver));
}

// Rank 0 releases its proxy while the others still hold theirs, and wait for its vote.
TEST_F(MpiPaths, ARefusalAfterTheDrainStartsNoCollectiveTooEarly) {
  const Words command = program("collectives", {"--collectives", "open-mpi", "--patience", "0"});
  start(mpirun(1) + Words{"env", "HKC_FAULT=checkpoint.open:error"} + command + Words{":", "-np", "1"} +
        command);
  for (int left = 8 * number_in("TEST_CHECKPOINTS", 4); left > 0; --left) {
    job_->await_err("ready");
    std::this_thread::sleep_for(std::chrono::microseconds(random_() % 5000));
    ASSERT_THAT(job_->request(), HasSubstr("refused: rank 0: "));
  }
  finish();
}

TEST_F(MpiPaths, TwoThreadsTakeTurnsToHandCollectivesOver) {
  move_about(program("threads", {"--collectives", "open-mpi"}), {mpirun(2)});
}

TEST_F(MpiPaths, RanksMayMixDeviceAndHostBuffersOnEitherPath) {
  const std::string others = mpi_environment()["LD_LIBRARY_PATH"];
  const Words launcher = mpirun(3) + Words{"env", "LD_LIBRARY_PATH=" + built("lib/softgpu") +
                                                      (others.empty() ? "" : ":" + others)};
  // The restart changes the setting, which the ranks then have to agree on anew.
  move_about(program("device", {"--collectives", "open-mpi"}),
             {launcher, launcher + Words{"HKC_COLLECTIVES=own"}}, 150);
}

TEST_F(MpiPaths, AVastCollectiveIsHandedOverInRounds) {
  start(mpirun(2) + program("vast", {"--collectives", "open-mpi"}));
  finish();
}

TEST_F(MpiPaths, RanksThatWaitInACollectiveAreSavedAndSumsKeepTheirBitsOnOtherHosts) {
  if (!has_test_hosts()) GTEST_SKIP() << "no test hosts";
  start(on_hosts(4, "10.77.0.2:2,10.77.0.3:2", "node") + program("sums", {"--log", "debug"}));
  job_->await_err("ready");
  job_->checkpoint();
  const Outcome apart = finish();
  EXPECT_THAT(apart.err, HasSubstr(kHandedOver));
  start(mpirun(4) + restart());
  EXPECT_EQ(finish().out, apart.out);

  // Only the setting gives Open MPI's rounding.
  start(mpirun(4) + Words{built("programs/mpi_paths"), "sums"});
  const std::string plain = finish().out;
  start(mpirun(4) + program("sums", {"--collectives", "own"}));
  EXPECT_EQ(finish().out, apart.out);
  start(mpirun(4) + program("sums", {"--collectives", "open-mpi"}));
  EXPECT_EQ(finish().out, plain);
}

}  // namespace
}  // namespace hkc::test
