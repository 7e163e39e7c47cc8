// --resume and --supervise for a job of several processes, of which any may be the one that dies.
#include <csignal>
#include <filesystem>
#include <thread>

#include "src/host/stopped/common/family.h"
#include "tests/jobs/steps.h"

namespace hkc::test {
namespace {

using namespace std::chrono_literals;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;

class JobTree : public StepsTest {
 protected:
  // In the script, $0 is the program of steps.
  Command job(const std::string& flag, const std::string& script, Words flags = {}) const {
    flags.push_back(flag);
    if (flag == "--supervise") flags.emplace_back("--backoff=1ms");
    Words before = hkc_run(flags);
    before.insert(before.end(), {"bash", "-c", script});
    return steps(before, {});
  }

  std::string text_of(const std::string& name) const {
    const Result<std::string> text = read_file(folder_ / name);
    return text ? *text : "";
  }
  size_t failures() const { return std::ranges::count(text_of("hkc-images/failures.jsonl"), '\n'); }

  // Of the first start, so it is the kernel's own.
  pid_t await_pid(const std::string& label) {
    return std::stoi(child_->await_out(label).substr(label.size()));
  }
  static bool is_running(pid_t pid) {
    const std::optional<host::ProcessFacts> facts = host::facts_of(pid);
    return facts && !facts->has_ended();
  }

  // Its member has a checkpoint thread, and would go on for ever. The script stays until it does.
  const std::string with_member_ = R"(echo root: $$; "$0" checkpoint pid until=go & wait; echo after)";
};

TEST_F(JobTree, TheScriptGoesOnWithItsProgram) {
  const Command command =
      job("--resume", R"(set -e; echo before; "$0" step checkpoint die-once=died step; echo after)");
  EXPECT_EQ(run(command).status, 128 + SIGKILL);
  EXPECT_EQ(run(command).out, "checkpoint: 1\ndie-once=died: 0\nstep: 2\nafter\n");
  EXPECT_THAT(run(command).out, HasSubstr("before"));
}

TEST_F(JobTree, AKilledRootTakesItsMembersAlong) {
  for (const char* flag : {"--resume", "--supervise"}) {
    std::filesystem::remove_all(folder_ / "hkc-images");
    child_.emplace(job(flag, with_member_));
    const pid_t root = await_pid("root: ");
    const pid_t member = await_pid("pid: ");
    kill(root, SIGKILL);
    flag == std::string("--resume") ? static_cast<void>(child_->wait())
                                    : static_cast<void>(child_->await_out("checkpoint: 1"));
    EXPECT_FALSE(is_running(member)) << flag;
  }
}

TEST_F(JobTree, MembersThatOutliveHkcRunSaveNothingAndAreEndedByTheNext) {
  const Command command = job("--resume", with_member_, {"--interval=100ms"});
  child_.emplace(command);
  const pid_t root = await_pid("root: ");
  const pid_t member = await_pid("pid: ");
  child_->signal(SIGKILL);
  while (is_running(root)) std::this_thread::sleep_for(1ms);
  EXPECT_NE(run({{built("bin/hkc"), "checkpoint", std::to_string(member)}}).status, 0);
  ASSERT_TRUE(is_running(member));
  Child next(command);
  next.await_err("that the job's last start had left running");
  EXPECT_FALSE(is_running(member));
  write_file(folder_ / "go", "").value();
  EXPECT_THAT(next.wait().out, EndsWith("after\n"));
}

TEST_F(JobTree, WhatAFinishedJobLeavesRunningStays) {
  const Command command = job("--resume", "sleep 100 >/dev/null 2>&1 & echo pid: $!");
  child_.emplace(command);
  const pid_t first = await_pid("pid: ");
  ASSERT_EQ(child_->wait().status, 0);
  child_.emplace(command);
  const pid_t second = await_pid("pid: ");
  child_->wait();
  EXPECT_TRUE(is_running(first));
  for (const pid_t pid : {first, second}) kill(pid, SIGKILL);
}

TEST_F(JobTree, AMembersDeathIsAFailureWhateverStatusItBecomes) {
  for (const char* rest : {"|| exit 1", "| cat", "; true"}) {
    for (const char* checkpoint : {"checkpoint", ""}) {
      for (const char* name : {"hkc-images", "died", "log"}) std::filesystem::remove_all(folder_ / name);
      const Outcome outcome =
          run(job("--supervise", fmt::format(R"("$0" append=log {} append=log die-once=died append=log {})",
                                             checkpoint, rest)));
      EXPECT_EQ(outcome.status, 0) << outcome.err;
      EXPECT_EQ(text_of("log"), "1\n2\n3\n") << checkpoint << rest;
      EXPECT_THAT(text_of("hkc-images/failures.jsonl"), HasSubstr("died of signal 9"));
    }
  }
}

TEST_F(JobTree, AParentThatWaitsWithWaitidTellsOfItToo) {
  const std::string parent =
      "import os, sys; os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ); "
      "sys.exit(os.waitid(os.P_ALL, 0, os.WEXITED).si_status)";
  EXPECT_EQ(run(job("--supervise", "python3 -c '" + parent + R"(' "$0" die-once=died)")).status, 0);
  EXPECT_EQ(failures(), 1U);
}

TEST_F(JobTree, CheckpointsAfterTheDeathArePassedOver) {
  const Outcome outcome =
      run(job("--supervise",
              R"("$0" checkpoint die-once=died append=log || { "$0" checkpoint checkpoint; exit 1; })"));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("from checkpoint 1"));
  EXPECT_EQ(text_of("log"), "1\n");
}

TEST_F(JobTree, TheyArePassedOverIfTheRootIsKilledLater) {
  const Command command =
      job("--resume", R"("$0" checkpoint die-once=died || { "$0" checkpoint; kill -9 $$; })");
  EXPECT_EQ(run(command).status, 128 + SIGKILL);
  EXPECT_EQ(run(command).status, 0);
}

TEST_F(JobTree, AJobThatWaitsForAKilledProcessIsRestarted) {
  EXPECT_EQ(run(job("--supervise", R"("$0" checkpoint die-once=died || sleep 1000)")).status, 0);
  EXPECT_EQ(failures(), 1U);
}

TEST_F(JobTree, ResumeDoesNotTakeAHiddenDeathForAFinish) {
  const Command command = job("--resume", R"("$0" checkpoint die-once=died step | cat)");
  const Outcome first = run(command);
  EXPECT_EQ(first.status, 0);
  EXPECT_THAT(first.err, HasSubstr("--resume goes on from before that"));
  EXPECT_THAT(run(command).out, EndsWith("checkpoint: 1\ndie-once=died: 0\nstep: 1\n"));
}

TEST_F(JobTree, ADeathThatIsPartOfTheJobIsNoFailure) {
  EXPECT_EQ(run(job("--supervise", "sleep 100 & kill -9 $!; wait; exit 3")).status, 3);
  EXPECT_EQ(run(job("--supervise", "timeout -s KILL 0.05 sleep 100; exit 4")).status, 4);
  const std::string lives_on = R"(sh -c 'ulimit -c 0; kill -SEGV $$'; "$0" checkpoint; exit 5)";
  EXPECT_EQ(run(job("--supervise", lives_on)).status, 5);
  EXPECT_THAT(text_of("hkc-images/failures.jsonl"), Not(HasSubstr("restart")));
}

TEST_F(JobTree, AJobThatAlwaysEndsWellAfterACrashIsRepeatedOnce) {
  EXPECT_EQ(run(job("--supervise", R"("$0" checkpoint crash; echo done >>log)")).status, 0);
  EXPECT_EQ(failures(), 1U);
  EXPECT_EQ(text_of("log"), "done\n");
}

TEST_F(JobTree, AScriptsCheckpointDoesNotTakeBackWhatASnapshotHasKept) {
  const Outcome outcome = run(job("--supervise", R"(set -e; test -e log || "$0" checkpoint
      "$0" protect recover append=log snapshot die-once=died; true)"));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(text_of("log"), "1\n2\n");
}

}  // namespace
}  // namespace hkc::test
