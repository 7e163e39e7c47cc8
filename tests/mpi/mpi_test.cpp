// MPI jobs under the real mpirun.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <bit>
#include <csignal>
#include <filesystem>
#include <numeric>
#include <optional>
#include <random>
#include <thread>

#include "src/group/refusal.h"
#include "src/image/reader.h"
#include "src/store/sets.h"
#include "tests/mpi/support/job.h"

namespace hkc::test {
namespace {

using testing::HasSubstr;
using testing::Not;

int number_in(const char* variable, int otherwise) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::stoi(text) : otherwise;
}

Words under_hkc(const Words& flags = {}) { return Words{built("bin/hkc"), "run"} + flags + Words{"--"}; }
Words subject(const std::string& name, int seed = 0) {
  return {built("programs/mpi_subject"), name, std::to_string(seed)};
}
Words restart(const std::string& target = "hkc-images") { return {built("bin/hkc-restart"), target}; }

// A CTA is stopped half-way only if its threads have hundreds of cells left.
Words heat(bool long_ctas = false) {
  const Words size = long_ctas ? Words{"n=576", "cells=8192"} : Words{"n=384"};
  return Words{built("samples/heat_mpi"), "steps=3"} + size;
}

size_t count_of(const std::string& text, const std::string& part) {
  size_t count = 0;
  for (size_t at = 0; (at = text.find(part, at)) != std::string::npos; ++at) ++count;
  return count;
}

class Mpi : public testing::Test {
 protected:
  void tell(const std::string& file = "go") const { write_file(folder_ / file, "").value(); }
  MpiJob& start(const Words& argv, const Environment& env = {}) { return job_.emplace(argv, folder_, env); }
  MpiJob& start_ready(const Words& argv, const Environment& env = {}) {
    start(argv, env).await_err("ready");
    return *job_;
  }
  std::vector<store::ListedSet> sets() const { return store::list_sets(folder_ / "hkc-images").value(); }

  // Lets the job end, as it should.
  Outcome finish() {
    tell();
    Outcome outcome = job_->wait();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.out, HasSubstr("done\n"));
    return outcome;
  }

  static Environment on_softgpu() {
    const std::string others = mpi_environment()["LD_LIBRARY_PATH"];
    return {{"LD_LIBRARY_PATH", built("lib/softgpu") + (others.empty() ? "" : ":" + others)},
            {"SOFTGPU_RESIDENT", "2"}};
  }

  // Holds each rank's device early in the second step's kernel, and again just after each checkpoint.
  Environment holding(int ranks, int times) const {
    std::string points = std::to_string(instructions_ * 12 / 10 / 3 / ranks);
    while (--times > 0) points += ",+3000";
    Environment env = on_softgpu();
    env["SOFTGPU_HOLD_AT"] = points;
    return env;
  }

  // One rank under Open MPI alone, which must be given host memory.
  std::string undisturbed_heat(bool long_ctas = false) {
    const Outcome outcome =
        start(mpirun(1) + Words{"env", "SOFTGPU_STATS=1"} + heat(long_ctas) + Words{"stage=1"}, on_softgpu())
            .wait();
    EXPECT_THAT(outcome.out, HasSubstr("correct")) << outcome.err;
    constexpr std::string_view kCount = "softgpu: instructions=";
    instructions_ = std::stoull(outcome.err.substr(outcome.err.find(kCount) + kCount.size()));
    return outcome.out;
  }

  // Gives the set's size.
  uint64_t checkpoint_mid_kernel(int ranks) {
    for (int rank = 0; rank < ranks; ++rank) job_->await_err("softgpu: held at");
    job_->checkpoint();
    const store::ListedSet set = sets().front();
    EXPECT_EQ(set.images.size(), ranks);
    uint64_t bytes = 0;
    for (const store::ListedImage& each : set.images) {
      EXPECT_EQ(each.manifest.device.launches.size(), 1) << each.path;
      for (const image::Launch& launch : each.manifest.device.launches) ctas_in_flight_ += launch.in_flight;
      bytes += each.totals.raw - each.totals.zero;
    }
    return bytes;
  }

  uint64_t instructions_ = 0;
  uint64_t ctas_in_flight_ = 0;
  TempDir folder_{TempDir::Place::memory};
  std::optional<MpiJob> job_;
};

TEST_F(Mpi, TheTourGivesOpenMpisResultsBeforeAndAfterARestart) {
  start_ready(mpirun(5) + under_hkc() + subject("tour"));
  EXPECT_THAT(job_->request(), HasSubstr("5 ranks"));
  const Outcome went_on = finish();
  EXPECT_EQ(count_of(went_on.err, "hkc: checkpoint "), 1) << went_on.err;

  start(mpirun(5) + restart());
  const std::string restarted = finish().out;
  start(mpirun(5) + subject("tour"));
  const std::string plain = finish().out;
  EXPECT_GT(count_of(plain, "\n"), 1000);
  EXPECT_EQ(went_on.out, plain);
  EXPECT_EQ(restarted, plain);
}

// Built here, so that it has the modules of the Open MPI that runs it.
TEST_F(Mpi, FortranGivesOpenMpisResultsBeforeAndAfterARestart) {
  if (run({{"sh", "-c", "command -v gfortran"}}).status != 0) GTEST_SKIP() << "there is no gfortran";
  const Words compile{mpi_program("mpif90"), "-w", "-fallow-argument-mismatch", "-Wl,-z,now", "-o", "tour"};
  const Outcome compiled = run({compile + Words{source("tests/mpi/programs/fortran_tour.f90")},
                                {{"OMPI_FC", "gfortran"}},
                                folder_.path()});
  ASSERT_EQ(compiled.status, 0) << compiled.err;

  start_ready(mpirun(2) + under_hkc() + Words{"./tour"}).checkpoint();
  const std::string went_on = finish().out;
  start(mpirun(2) + restart());
  const std::string restarted = finish().out;
  start(mpirun(2) + Words{"./tour"});
  const std::string plain = finish().out;
  EXPECT_EQ(went_on, plain);
  EXPECT_EQ(restarted, plain);
}

struct Pattern {
  const char* name;
  int ranks;
};

class MpiTraffic : public Mpi, public testing::WithParamInterface<Pattern> {};

TEST_P(MpiTraffic, LosesRepeatsAndReordersNothing) {
  const auto [name, ranks] = GetParam();
  const int seed = number_in("TEST_SEED", 1);
  std::mt19937 random(seed);
  start_ready(mpirun(ranks) + under_hkc({"--incremental", "2", "--compress", "none"}) + subject(name, seed));
  for (int life = number_in("TEST_RESTARTS", 2); life > 0; --life) {
    for (int left = 1 + static_cast<int>(random() % 3); left > 0; --left) {
      std::this_thread::sleep_for(std::chrono::microseconds(random() % 30'000));
      job_->checkpoint(random() % 2 == 0 ? 0 : job_->processes().at(random() % ranks));
    }
    EXPECT_THAT(job_->kill_a_rank().err, Not(HasSubstr("not so")));
    start_ready(mpirun(ranks) + restart());
  }
  finish();
}

INSTANTIATE_TEST_SUITE_P(Random, MpiTraffic,
                         testing::Values(Pattern{"random", 3}, Pattern{"random", 4}, Pattern{"threads", 2}),
                         [](const auto& info) { return info.param.name + std::to_string(info.param.ranks); });

class MpiHeat : public Mpi, public testing::WithParamInterface<int> {};

TEST_P(MpiHeat, SurvivesFiveRestartsInTheMiddleOfItsKernels) {
  const int ranks = GetParam();
  const std::string expected = undisturbed_heat(ranks == 2);
  start(mpirun(ranks) + under_hkc() + heat(ranks == 2), holding(ranks, 5));
  std::vector<uint64_t> bytes;
  for (int life = 0; life < 5; ++life) {
    bytes.push_back(checkpoint_mid_kernel(ranks));
    job_->kill_a_rank();
    start(mpirun(ranks) + restart(), on_softgpu());
  }
  const Outcome outcome = job_->wait();
  EXPECT_EQ(outcome.out, expected) << outcome.err;
  EXPECT_TRUE(ranks != 2 || ctas_in_flight_ == 10) << ctas_in_flight_;
  EXPECT_LT(bytes.back(), bytes.front() * 1.02);
}

INSTANTIATE_TEST_SUITE_P(Ranks, MpiHeat, testing::Values(2, 4, 8), testing::PrintToStringParamName());

// Checkpoint 7 is only local, 6 has partners, 5 has two parities and 4 is shared. TEST_ALL_LOSSES=1 tries
// every set of lost nodes; tests/levels always does, without MPI.
TEST_F(Mpi, EightRanksOnFourNodesRestartFromTheNewestLevelThatSurvives) {
  namespace fs = std::filesystem;
  constexpr int kNewest = 7;
  const auto on = [](const std::string& nodes) {
    return mpirun(8) + Words{"bash", "-c", R"(HKC_NODE=${0:OMPI_COMM_WORLD_RANK:1} exec "$@")", nodes};
  };
  // Ranks reach their next hold before or after the line that says a set is saved.
  int holds = 0;
  const auto next_line = [&] {
    std::string line = job_->await_err(": ");
    holds += count_of(line, "softgpu: held at");
    if (count_of(line, "checkpoint refused") != 0) fail({line});
    return line;
  };
  const auto next_checkpoint = [&] {
    while (holds < 8) next_line();
    holds -= 8;
    job_->signal(SIGUSR1);
    while (count_of(next_line(), "checkpoint saved") == 0) {
    }
  };
  const auto await_files = [&](const std::string& ending) {
    const auto count = [&] {
      const std::string found = run({{"find", folder_ / "disks", "-type", "f", "-path", ending}}).out;
      return count_of(found, "\n");
    };
    for (const auto deadline = std::chrono::steady_clock::now() + kPatience; count() < 8;) {
      if (std::chrono::steady_clock::now() > deadline) fail(error("there are no {}", ending));
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
  };

  const std::string expected = undisturbed_heat();
  const Words flags{"--levels=local:1,partner:6,parity:5,shared:4",
                    "--parities=2",
                    "--incremental=1",
                    "--local-keep=1",
                    "--local-dir=disks/local",
                    "--dir=disks/shared"};
  start(on("aabbccdd") + under_hkc(flags) + heat(), holding(8, kNewest));
  for (int sequence = 1; sequence <= kNewest; ++sequence) {
    next_checkpoint();
    if (sequence == 4) await_files("*/shared/*4.hkc");
    if (sequence == 5) await_files("*5.hkc.parity");
    if (sequence == 6) await_files("*/partner/*6.hkc");
  }
  ASSERT_EQ(job_->wait().out, expected);
  fs::rename(folder_ / "disks", folder_ / "saved");

  std::vector<unsigned> losses{0b0101, 0b0110, 0b1110};
  if (number_in("TEST_ALL_LOSSES", 0) != 0) {
    losses.resize(16);
    std::iota(losses.begin(), losses.end(), 0);
  }
  for (const unsigned lost : losses) {
    SCOPED_TRACE(fmt::format("lost nodes {:04b}", lost));
    fs::remove_all(folder_ / "disks");
    fs::copy(folder_ / "saved", folder_ / "disks", fs::copy_options::recursive);
    // The ranks are placed differently, and spares stand in for the lost nodes.
    std::string nodes = "dcbadcba";
    for (char& node : nodes) node += (lost >> (node - 'a') & 1) * ('w' - 'a');
    const bool neighbours = (lost & (lost << 1 | lost >> 3)) != 0;
    const int sequence = lost == 0 ? 7 : !neighbours ? 6 : std::popcount(lost) <= 2 ? 5 : 4;
    start(on(nodes) + restart("disks/shared"), on_softgpu());
    const std::string line = job_->await_err("hkc: restarting from");
    EXPECT_THAT(line, HasSubstr(fmt::format("00{}.hkc", sequence)));
    EXPECT_THAT(line, HasSubstr(std::array{"shared folder", "from parity", "partner copies",
                                           "other nodes"}[sequence - 4]));
    for (int next = sequence; next < kNewest; ++next) next_checkpoint();
    const Outcome outcome = job_->wait();
    EXPECT_EQ(outcome.out, expected) << outcome.err;
    EXPECT_THAT(outcome.err, Not(HasSubstr(" is not ")));
  }
}

TEST_F(Mpi, RestartsOnOtherHostsWithItsRanksPlacedDifferently) {
  const std::string hosts = source("tests/mpi/hosts.sh");
  if (const Outcome trial = run({{hosts, "true"}}); trial.status != 0)
    GTEST_SKIP() << "no test hosts: " << trial.err;
  const auto places = [&] {
    std::string names;
    for (const store::ListedImage& each : sets().front().images) names += each.manifest.host + " ";
    return names;
  };
  const std::string expected = undisturbed_heat();
  const Words launch = Words{hosts} + mpirun(4);
  start(launch + Words{"--host", "10.77.0.2:2,10.77.0.3:2"} + under_hkc({"--exit"}) + heat(), holding(4, 2));
  checkpoint_mid_kernel(4);
  EXPECT_EQ(job_->wait().status, 75);
  EXPECT_EQ(places(), "host2 host2 host3 host3 ");

  const Words elsewhere{
      "--host", "10.77.0.4:2,10.77.0.2:2", "--map-by", "node", "--rank-by", "node", "env", "HKC_EXIT=0"};
  start(launch + elsewhere + restart(), on_softgpu());
  checkpoint_mid_kernel(4);
  const Outcome outcome = job_->wait();
  EXPECT_EQ(outcome.out, expected) << outcome.err;
  EXPECT_EQ(places(), "host4 host2 host4 host2 ");
}

TEST_F(Mpi, ExitsOnceTheSetIsSafeAndRefusesAnotherRankCount) {
  start_ready(mpirun(2) + under_hkc() + subject("idle"));
  const Outcome asked =
      run({{built("bin/hkc"), "checkpoint", "--exit", std::to_string(job_->processes().at(1))}});
  EXPECT_EQ(asked.status, 0) << asked.err;
  EXPECT_EQ(job_->wait().status, 75);

  const Outcome wrong = start(mpirun(3) + restart()).wait();
  EXPECT_EQ(wrong.status, 125);
  EXPECT_EQ(count_of(wrong.err, "hkc: "), 1) << wrong.err;
  EXPECT_THAT(wrong.err, HasSubstr("2 ranks"));
  start(mpirun(2) + restart(sets().front().images.at(1).path));
  finish();
}

TEST_F(Mpi, KeepsWholeSetsAtAnInterval) {
  start(mpirun(2) + under_hkc({"--interval", "1s", "--keep", "1"}) + subject("idle"));
  job_->await_err("-r*-000002.hkc (2 ranks, ");
  finish();
  ASSERT_EQ(sets().size(), 1);
  EXPECT_THAT(sets().front().missing(), testing::IsEmpty());
}

TEST_F(Mpi, AFileThatAllRanksAppendToLosesNothing) {
  start_ready(mpirun(3) + under_hkc() + subject("log")).checkpoint();
  job_->kill_a_rank();
  start_ready(mpirun(3) + restart());
  finish();
}

TEST_F(Mpi, AFileThatAllRanksFirstAppendToLaterRepeatsNothing) {
  start_ready(mpirun(3) + under_hkc() + subject("late-log")).checkpoint();
  tell("append");
  job_->await_err("appended");
  job_->kill_a_rank();
  start(mpirun(3) + restart());
  finish();
  EXPECT_EQ(read_file(folder_ / "log").value(), "rank 0\nrank 1\nrank 2\n");
}

TEST_F(Mpi, ARankThatFailsAfterAnotherHasUndoneLeavesTheFilesAsFound) {
  start_ready(mpirun(2) + under_hkc() + subject("late-log")).checkpoint();
  tell("append");
  job_->await_err("appended");
  job_->kill_a_rank();
  const std::string found = read_file(folder_ / "log").value();
  start(mpirun(1) + restart() + Words{":", "-np", "1", "env", "HKC_FAULT=restart-files:error"} + restart());
  const Outcome failed = job_->wait();
  EXPECT_NE(failed.status, 0);
  EXPECT_THAT(failed.err, HasSubstr("what was undone is in"));
  EXPECT_EQ(read_file(folder_ / "log").value(), found);
  start(mpirun(2) + restart());
  finish();
  EXPECT_EQ(read_file(folder_ / "log").value(), "rank 0\nrank 1\n");
}

TEST_F(Mpi, OpenFilesGoBackWithTheJob) {
  start_ready(mpirun(3) + under_hkc({"--compress", "none"}) + subject("files"));
  for (int life = number_in("TEST_RESTARTS", 2); life > 0; --life) {
    job_->checkpoint();
    // So that the files change before the kill.
    for (int more = 0; more < 2; ++more) job_->await_err("ready");
    EXPECT_THAT(job_->kill_a_rank().err, Not(HasSubstr("not so")));
    start_ready(mpirun(3) + restart());
  }
  finish();
  EXPECT_EQ(run({{"find", folder_.path(), "-maxdepth", "1", "-name", ".mpi-*"}}).out, "");
}

class MpiFault : public Mpi, public testing::WithParamInterface<std::string> {
 protected:
  // Saves a set, and restarts it with the fault in rank 1 alone.
  void restart_with_fault(const Words& settings) {
    start_ready(mpirun(2) + under_hkc({"--keep", "1"}) + subject("random")).checkpoint();
    job_->kill_a_rank();
    const Words env = Words{"env"} + settings;
    start_ready(mpirun(1) + env + restart() + Words{":", "-np", "1"} + env +
                Words{"HKC_FAULT=" + GetParam()} + restart());
  }
};

using MpiRefusal = MpiFault;

TEST_P(MpiRefusal, ByOneRankLeavesAllRunning) {
  restart_with_fault({GetParam().starts_with("save-memory") ? "HKC_EXIT=1" : "HKC_EXIT=0"});
  for (const pid_t rank : job_->processes()) EXPECT_THAT(job_->request(rank), HasSubstr("refused: rank 1: "));
  EXPECT_THAT(finish().err, Not(HasSubstr("saved")));
}

INSTANTIATE_TEST_SUITE_P(BeforeAndAfterTheDrain, MpiRefusal,
                         testing::Values("checkpoint.freeze:error", "save-memory:error"),
                         [](const auto& info) { return std::to_string(info.index); });

using MpiDeath = MpiFault;

TEST_P(MpiDeath, MidwayLeavesThePreviousSet) {
  restart_with_fault({});
  job_->signal(SIGUSR1);
  const Outcome died = job_->wait();
  EXPECT_NE(died.status, 0);
  EXPECT_THAT(died.err, Not(HasSubstr("checkpoint saved")));
  start(mpirun(2) + restart());
  finish();
}

INSTANTIATE_TEST_SUITE_P(OfARank, MpiDeath, testing::Values("checkpoint.resume:kill"),
                         [](const auto& info) { return std::to_string(info.index); });

// With this timeout, a vote's deadline is a little over five seconds.
class MpiLateRank : public Mpi {
 protected:
  static Words impatient() { return under_hkc({"--timeout", "100ms", "--log", "debug"}); }

  pid_t rank(int number) const {
    const std::string entry = fmt::format("OMPI_COMM_WORLD_RANK={}", number) + '\0';
    for (const pid_t each : job_->processes()) {
      if (read_file(fmt::format("/proc/{}/environ", each)).value().find(entry) != std::string::npos)
        return each;
    }
    fail(error("there is no rank {}", number));
  }

  static void stop(pid_t process) {
    kill(process, SIGSTOP);
    while (count_of(read_file(fmt::format("/proc/{}/status", process)).value(), "State:\tT") == 0)
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
};

// Its proxy prints the line that rank 0 would.
TEST_F(MpiLateRank, ThatIsStoppedIsRefusedAndTakesPartInTheNextRound) {
  start_ready(mpirun(3) + impatient() + subject("random"));
  stop(rank(0));
  const Outcome asked = run({{built("bin/hkc"), "checkpoint", "--exit", std::to_string(rank(2))}});
  kill(rank(0), SIGCONT);
  EXPECT_THAT(asked.err, HasSubstr("refused: rank 0: it did not answer in time"));
  EXPECT_THAT(job_->await_err("hkc: checkpoint "), HasSubstr("refused: rank 0: it did not answer in time"));
  job_->checkpoint(rank(0));
  EXPECT_THAT(job_->kill_a_rank().err, Not(HasSubstr("not so")));
  start_ready(mpirun(3) + restart());
  finish();
}

TEST_F(MpiLateRank, ThatHangsInARoundIsRefusedAndItsVoteDoesNotCountLater) {
  start_ready(mpirun(1) + impatient() + subject("hold") + Words{":", "-np", "1"} + under_hkc() +
              subject("hold"));
  EXPECT_THAT(job_->request(rank(0)), HasSubstr("refused: rank 1: it did not answer in time"));
  tell("release");
  job_->checkpoint(rank(0));
  finish();
  EXPECT_EQ(sets().size(), 1);
}

TEST_F(MpiLateRank, WhoseProxyIsStoppedTooIsRefusedUntilBothRun) {
  start(mpirun(2) + impatient() + subject("idle"));
  const std::string line = job_->await_err("rank 1 has the proxy ");
  job_->await_err("ready");
  const pid_t node[] = {rank(1), std::stoi(line.substr(line.rfind(' ')))};
  for (const pid_t each : node) stop(each);
  for (int asked = 0; asked < 2; ++asked)
    EXPECT_THAT(job_->request(rank(0)), HasSubstr("a node may be stopped"));
  for (const pid_t each : node) kill(each, SIGCONT);
  // Rank 0 refuses until the old round is over.
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (count_of(job_->request(rank(0)), "saved") == 0) {
    ASSERT_LT(std::chrono::steady_clock::now(), deadline);
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  finish();
}

TEST_F(Mpi, PassesOverASetWithADamagedImage) {
  start_ready(mpirun(2) + under_hkc() + subject("random")).checkpoint();
  job_->checkpoint(job_->processes().at(0));
  job_->kill_a_rank();
  const std::string damaged = sets().front().images.at(1).path;
  std::string bytes = read_file(damaged).value();
  bytes.replace(bytes.size() / 2, 8192, 8192, 'x');
  write_file(damaged, bytes, 0600).value();
  start(mpirun(2) + restart());
  EXPECT_THAT(finish().err, HasSubstr("passing over"));
}

TEST_F(Mpi, ThePreloadAloneIsToldToUseHkcRun) {
  start_ready(mpirun(1) + Words{"env", "LD_PRELOAD=" + built("lib/libhkc.so")} + subject("idle"));
  EXPECT_THAT(job_->request(), HasSubstr("start each rank with hkc run"));
  finish();
}

TEST_F(Mpi, AProxyThatDiesEndsTheJob) {
  start(mpirun(2) + under_hkc({"--log", "debug"}) + subject("idle"));
  const std::string line = job_->await_err("rank 1 has the proxy ");
  job_->await_err("ready");
  kill(std::stoi(line.substr(line.rfind(' '))), SIGKILL);
  const Outcome outcome = job_->wait();
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("rank 1: its MPI proxy has died"));
}

TEST_F(Mpi, AbortsAndFatalErrorsEndTheJob) {
  EXPECT_EQ(start(mpirun(2) + under_hkc() + subject("abort")).wait().status, 7);
  EXPECT_THAT(start(mpirun(1) + under_hkc() + subject("bad-rank")).wait().err,
              HasSubstr("MPI_Send: the rank is not in the communicator (MPI_ERR_RANK"));
}

TEST_F(Mpi, WhatIsNotSupportedIsRefusedByName) {
  const Words program = mpirun(1) + under_hkc() + Words{built("programs/mpi_unsupported")};
  const Outcome unused = start(program).wait();
  EXPECT_EQ(unused.status, 0) << unused.err;
  EXPECT_EQ(unused.out, "done\n");

  const Outcome called = start(program + Words{"call"}).wait();
  EXPECT_EQ(called.status, 125);
  for (const std::string name : {"MPI_Comm_join", "MPI_Session_init", "MPIX_Barrier_init", "MPI_Open_port"})
    EXPECT_THAT(called.err, HasSubstr(name + ", which hkc does not support"));
}

TEST(MpiVote, GivesTheLowestRefusalInAnyOrder) {
  std::vector<group::Vote> votes(3);
  votes[1] = group::vote_against(1, error("no room").advise("make some"));
  votes[2] = group::vote_against(2, error("a socket"));
  std::vector<int> order{0, 1, 2};
  do {
    group::Vote sum;
    for (const int rank : order) sum.add(votes[rank]);
    EXPECT_EQ(group::refusal_in(sum).message(), "rank 1 and 1 more: no room; make some");
  } while (std::next_permutation(order.begin(), order.end()));
}

}  // namespace
}  // namespace hkc::test
