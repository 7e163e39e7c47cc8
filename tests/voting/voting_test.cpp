// Votes on programs/voted.cu, which goes wrong by itself at a chosen step of a chosen run.
#include <unistd.h>

#include <nlohmann/json.hpp>
#include <set>

#include "src/voting/other_gpu.h"
#include "tests/voting/voted_job.h"

namespace hkc::test {
namespace {

class Voting : public testing::Test {
 protected:
  // The status, both streams and the file are those of a run without hkc.
  static void expect_undisturbed(const VotedJob& job, const Outcome& outcome, int status = 0) {
    static const Outcome plain = VotedJob().without_hkc(voted());
    EXPECT_EQ(outcome.status, status) << outcome.err;
    EXPECT_EQ(outcome.out, plain.out) << outcome.err;
    EXPECT_EQ(lines_with(outcome.err, "step "), lines_with(plain.err, "step "));
    EXPECT_EQ(job.file("log"), plain.err);
  }
  void expect_undisturbed(const Outcome& outcome, int status = 0) const {
    expect_undisturbed(job_, outcome, status);
  }

  static size_t said(const Outcome& outcome, std::string_view text) {
    return lines_with(outcome.err, text).size();
  }
  size_t outvoted() const { return lines_with(job_.failures(), R"("action":"outvote")").size(); }

  VotedJob job_;
};

TEST_F(Voting, AThirdRunDecidesAndTheLogNamesTheGpuAndTheAllocation) {
  const Outcome outcome = run(job_.command({"--vote", "--keep=0"}, voted({"at=7", "wrong=1", "status=7"}),
                                           {{"SOFTGPU_DEVICES", "3"}}));
  expect_undisturbed(outcome, 7);
  EXPECT_EQ(said(outcome, "confirmed by 2 of 3 runs"), 1U) << outcome.err;
  EXPECT_EQ(said(outcome, "confirmed by 2 of 2 runs"), 2U);
  const nlohmann::json record = nlohmann::json::parse(lines_with(job_.failures(), "outvote").at(0));
  EXPECT_EQ(record["cause"], "gpu-fault");
  const std::string detail = record["detail"];
  EXPECT_TRUE(detail.starts_with("run 1 of 3 on GPU-")) << detail;
  EXPECT_NE(detail.find("the contents of allocation 2 (4.0 KiB"), std::string::npos) << detail;
  EXPECT_EQ(lines_with(job_.listing(), " confirmed ").size(), 4U) << job_.listing();
  EXPECT_EQ(lines_with(job_.listing(), " outvoted ").size(), 2U);
  EXPECT_EQ(lines_with(job_.listing(), "VOTE").size(), 1U);
}

// By the stretch's end, device memory no longer shows the wrong result.
TEST_F(Voting, SeesEachWayToTheHost) {
  for (const std::string way : {"sync", "pageable", "pinned", "2d", "3d", "captured", "mapped"}) {
    SCOPED_TRACE(way);
    const VotedJob job;
    const Outcome outcome = job.vote(voted({"fetch=" + way, way == "mapped" ? "at=11" : "at=5", "wrong=2"}));
    expect_undisturbed(job, outcome);
    EXPECT_EQ(said(outcome, "run 2 of 3 on GPU-"), 1U) << outcome.err;
    EXPECT_EQ(said(outcome, way == "mapped" ? "got from pinned allocation 1 " : "got from allocation 2 "),
              1U);
  }
}

TEST_F(Voting, ALargerMajorityOutlastsTwoFaultsOnTwoGpus) {
  const Outcome outcome = run(job_.command({"--vote=3/5", "--keep=1"}, voted({"at=1", "wrong=1", "wrong=2"}),
                                           {{"SOFTGPU_DEVICES", "2"}}));
  expect_undisturbed(outcome);
  EXPECT_EQ(said(outcome, "confirmed by 3 of 5 runs"), 1U) << outcome.err;
  std::set<std::string> gpus;
  for (const std::string& line : lines_with(outcome.err, "was outvoted"))
    gpus.insert(line.substr(line.find("GPU-"), 40));
  EXPECT_EQ(gpus.size(), 2U) << outcome.err;
}

TEST_F(Voting, ARunStaysAwayFromAGpuThatIsInUse) {
  const Outcome outcome = run(job_.command({"--vote=3/5"}, voted({"at=1", "wrong=1", "wrong=2"}),
                                           {{"SOFTGPU_DEVICES", "2"}, {"SOFTGPU_OWN_MEMORY", "4G"}}));
  expect_undisturbed(outcome);
  std::set<std::string> gpus;
  for (const std::string& line : lines_with(outcome.err, "was outvoted"))
    gpus.insert(line.substr(line.find("GPU-"), 40));
  EXPECT_EQ(gpus.size(), 1U) << outcome.err;
}

TEST_F(Voting, ASampleLeavesStretchesOut) {
  const Outcome outcome = run(job_.command({"--vote", "--vote-every=2"}, voted({"at=5"})));
  expect_undisturbed(outcome);
  EXPECT_EQ(said(outcome, "is confirmed"), 2U) << outcome.err;
  EXPECT_EQ(job_.file("passes"), ".");
}

TEST_F(Voting, AProgramThatNeverRepeatsItselfIsToldOnceAndRunsOn) {
  const Outcome outcome = job_.vote(voted({"random"}));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(said(outcome, "warning"), 1U) << outcome.err;
  EXPECT_EQ(said(outcome, "does not repeat itself"), 1U);
  EXPECT_EQ(outcome.out, "start\n" + job_.file("log"));
  EXPECT_EQ(lines_with(outcome.out, "step ").size(), 12U);
  EXPECT_EQ(job_.file("passes").size(), 3 * 8 + 4U);
  EXPECT_EQ(job_.failures(), "");
  EXPECT_EQ(lines_with(job_.listing(), "confirmed"), Words{});
}

TEST_F(Voting, PointersToNewMemoryAndAChildRaiseNoAlarm) {
  const Outcome outcome = job_.vote(voted({"pointers", "child"}));
  expect_undisturbed(outcome);
  EXPECT_EQ(said(outcome, "confirmed by 2 of 2 runs"), 3U) << outcome.err;
}

TEST_F(Voting, AKernelThatWaitsForALaterLaunchIsNotWaitedFor) {
  const Outcome outcome = run(job_.command({"--vote", "--patience=200ms"}, voted({"waits"})));
  expect_undisturbed(outcome);
  EXPECT_EQ(said(outcome, "the job's end is confirmed"), 1U) << outcome.err;
}

TEST_F(Voting, PipedInputIsReadAgain) {
  Child child(job_.command({"--vote"}, voted({"input", "at=5", "wrong=1"})));
  for (int step = 0; step < 12; ++step) child.write_input(std::string(3000, ' ') + "0\n");
  child.close_input();
  expect_undisturbed(child.wait());
  EXPECT_EQ(outvoted(), 1U);
}

TEST_F(Voting, ACrashTakesOnlyItsOwnRunBack) {
  const Outcome outcome = job_.vote(voted({"at=6", "wrong=1", "crash=2"}));
  expect_undisturbed(outcome);
  EXPECT_EQ(outvoted(), 1U);
  EXPECT_EQ(job_.file("passes"), "....");
}

TEST_F(Voting, AJobThatIsStoppedFinishesItsVoteLater) {
  const Words program = voted({"at=6", "wrong=1", "stop=1"});
  const Outcome first = job_.vote(program);
  EXPECT_EQ(first.status, 75) << first.err;
  EXPECT_EQ(lines_with(first.out, "step ").size(), 4U);
  const Outcome second = job_.vote(program);
  expect_undisturbed({second.status, first.out + second.out, first.err + second.err});
  EXPECT_EQ(outvoted(), 1U);
}

TEST_F(Voting, HeldOutputIsPrintedIfTheJobGoesOnWithoutAVote) {
  const Words program = voted({"at=6", "stop=1"});
  const Outcome first = job_.vote(program);
  const Outcome second = run(job_.command({}, program));
  expect_undisturbed({second.status, first.out + second.out, first.err + second.err});
  EXPECT_EQ(job_.file("passes"), ".");
}

TEST_F(Voting, AJobMayBeginToVoteWhenItIsResumed) {
  const Words program = voted({"at=2", "stop=1"});
  const Outcome first = run(job_.command({}, program));
  const Outcome second = job_.vote(program);
  expect_undisturbed({second.status, first.out + second.out, first.err + second.err});
  EXPECT_EQ(said(second, "is confirmed"), 3U) << second.err;
}

TEST_F(Voting, AnEndWithoutABallotIsNotConfirmed) {
  const Outcome outcome = job_.vote(voted({"_exit"}));
  expect_undisturbed(outcome);
  EXPECT_EQ(said(outcome, "goes unchecked, since the program has ended by _exit"), 1U) << outcome.err;
}

// Another process changes a file that the first run of the last stretch has changed too.
TEST_F(Voting, ARerunThatIsRefusedCostsNoWork) {
  write_file(job_.path("shared"), "before").value();
  Child child(job_.command({"--vote"}, voted({"shares"})));
  for (int tries = 0; job_.file("passes").empty(); ++tries, usleep(1000)) ASSERT_LT(tries, 100'000);
  usleep(200'000);  // A change right behind the program's would pass for that one.
  write_file(job_.path("shared"), "another's").value();
  const Outcome outcome = child.wait();
  expect_undisturbed(outcome);
  EXPECT_EQ(said(outcome, "goes unchecked, since it could not be restarted"), 1U) << outcome.err;
  EXPECT_EQ(job_.file("shared"), "another's");
}

TEST_F(Voting, WhatCannotBeVotedOnIsRefusedAtTheStart) {
  const auto expect_refused = [](const Words& flags, const Words& program, const std::string& reason) {
    const VotedJob job;
    const Outcome outcome = run(job.command(flags, program));
    EXPECT_EQ(outcome.status, 125) << reason;
    EXPECT_EQ(said(outcome, reason), 1U) << outcome.err;
    EXPECT_EQ(job.file("log"), "") << reason;
  };
  for (const std::string bad : {"1/1", "2/4", "3/2", "3", "2/", "2/3/4", "x"})
    expect_refused({"--vote=" + bad}, voted(), "bad value '" + bad + "' for --vote");
  expect_refused({"--vote", "--vote-every=0"}, voted(), "bad value '0' for --vote-every");
  expect_refused({"--vote-every=2"}, voted(), "--vote-every needs --vote");
  EXPECT_EQ(run({{built("bin/hkc"), "run", "--vote", "--", "true"}}).err, "hkc: --vote needs --supervise\n");
  expect_refused({"--vote"}, {"mpirun", "-n", "2", voted()[0]}, "it has a launcher");
  expect_refused({"--vote", "--files=keep"}, voted(), "--files");
  expect_refused({"--vote", "--sockets=reset"}, voted(), "HKC_SOCKETS");
  expect_refused({"--vote", "--managed=host"}, voted(), "HKC_MANAGED");
  expect_refused({"--vote", "--fault=checkpoint.open:error"}, voted(), "it can't be checkpointed");
  expect_refused({"--vote"}, voted({"fetch=node"}), "it has called cuGraphAddMemcpyNode");
  expect_refused({"--vote"}, {"sh", "-c", R"("$0" & "$0"; wait; echo >log)", voted()[0]}, "a process below");
}

TEST_F(Voting, AScriptThatExecsItsProgramIsVotedOn) {
  const Outcome outcome = job_.vote({"bash", "-c", R"(ls >/dev/null; exec "$0" at=9 wrong=1)", voted()[0]});
  expect_undisturbed(outcome);
  EXPECT_EQ(outvoted(), 1U);
}

// The shell makes that reader a child of `hkc run`.
TEST_F(Voting, ACheckpointOfASuspendedJobWaitsForNoLaunch) {
  const VotedJob job;
  Child child(job.command({"--vote", "--patience=1h"}, voted({"input"})));
  const auto ask = [&](const char* verb) {
    return run({{built("bin/hkc"), verb, std::to_string(child.pid())}}).status;
  };
  child.write_input("1\n");
  for (int naps = 0; naps < 6000 && job.file("log").empty(); ++naps) usleep(10000);
  for (const char* verb : {"suspend", "checkpoint", "resume"}) EXPECT_EQ(ask(verb), 0) << verb;
  for (int step = 1; step < 12; ++step) child.write_input("1\n");
  child.close_input();
  EXPECT_EQ(child.wait().status, 0);
  EXPECT_EQ(lines_with(job.file("log"), "step").size(), 12);
}

TEST_F(Voting, AReaderOfTheOutputOutlivesEachRun) {
  Command command = job_.command({"--vote"}, voted());
  command.argv.insert(command.argv.begin(), {"bash", "-c", R"(exec "$@" > >(cat))", "bash"});
  expect_undisturbed(run(command));
}

TEST(OtherGpu, AMapThroughAPretendedMoveEndsWhereThatOneDoes) {
  const image::DeviceSummary saved{.gpus = {{"aa"}, {"bb"}}};
  const image::DeviceSummary pretended{.gpus = {{"bb"}, {"aa"}}};
  EXPECT_EQ(voting::map_through(saved, pretended, ""), "aa=bb,bb=aa");
  EXPECT_EQ(voting::map_through(saved, pretended, "bb=cc,aa=dd"), "aa=cc,bb=dd");
}

}  // namespace
}  // namespace hkc::test
