// Jobs as a shell starts them, some with CUDA steps.
#include <filesystem>
#include <nlohmann/json.hpp>

#include "tests/trees/job.h"

namespace hkc::test {
namespace {

using testing::EndsWith;
using testing::HasSubstr;
using Scripts = JobTest;

TEST_F(Scripts, APipelineGoesOnAndSoDoTheLaterSteps) {
  start(script("{ seq 3; echo ready >&2; " + kAnswer +
               "seq 4 6; } | tee log | grep --line-buffered .; wc -l <log >count"));
  child_->await_err("ready");
  const std::string image = checkpoint();
  ASSERT_EQ(finish().status, 0);
  restart(image);
  EXPECT_EQ(finish().status, 0);
  EXPECT_EQ(contents("log"), "1\n2\n3\nalive\n4\n5\n6\n");
  EXPECT_EQ(contents("count"), "7\n");
}

TEST_F(Scripts, TheLibrariesOfManyProgramsAreSavedOnce) {
  std::vector<uintmax_t> sizes;
  std::string image;
  for (const char* pipeline : {"cat", "cat | cat | cat | cat | cat | cat"}) {
    start(script("{ echo ready; " + kAnswer + "} | " + pipeline), {{"HKC_COMPRESS", "none"}});
    child_->await_out("ready");
    sizes.push_back(std::filesystem::file_size(image = checkpoint_and_exit()));
  }
  EXPECT_LT(sizes[1], sizes[0] * 2);
  restart(image);
  EXPECT_EQ(finish().status, 0);
}

TEST_F(Scripts, WhatGoDoesToFilesWithoutLibcIsUndone) {
  for (const char* line : {R"(exec "$0"/tree_like_go)", R"("$0"/tree_like_go; exit)"}) {
    std::filesystem::remove(folder_ / "made");
    write_file(folder_ / "counter", "1").value();
    start(script(line));
    child_->await_out("ready");
    const std::string image = checkpoint();
    ASSERT_THAT(finish().out, EndsWith("0 -17\n"));
    restart(image);
    EXPECT_THAT(finish().out, EndsWith("0 -17\n"));
    EXPECT_EQ(contents("counter"), "2");
  }
}

TEST_F(Scripts, AChildWithAnEmptyEnvironmentIsSaved) {
  start(script("env -i bash -c 'echo ready; " + kAnswer + "echo \"[$LD_PRELOAD]\"'; echo after"));
  child_->await_out("ready");
  restart(checkpoint_and_exit());
  EXPECT_THAT(finish().out, EndsWith("[]\nafter\n"));
}

TEST_F(Scripts, AChildThatIsGivenOnlyThePreloadIsNoJobOfItsOwn) {
  start(script("env -i LD_PRELOAD=$LD_PRELOAD bash -c 'echo ready; " + kAnswer + "'; echo after"));
  child_->await_out("ready");
  restart(checkpoint_and_exit());
  EXPECT_THAT(finish().out, EndsWith("after\n"));
}

TEST_F(Scripts, ARestartThatFailsLeavesItsOutputAtItsEnd) {
  const Outcome outcome = run({{"bash", "-c", R"(
      exec >out
      "$0"/hkc run -- bash -c 'echo a; (sleep 0.1 & "$0"/hkc checkpoint $$ >/dev/null; wait); echo b' "$0" || exit
      HKC_FAULT=restart-member:kill "$0"/hkc-restart hkc-images && exit 1
      echo c)",
                                built("bin")},
                               {},
                               folder_.path()});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(contents("out"), "a\nb\nc\n");
}

TEST_F(Scripts, TheClockLeavesOutTheTimeBeforeARestartWithoutNamespaces) {
  machine_ = {"no_namespaces"};
  if (hkc({"--version"}).status == 77) GTEST_SKIP() << "no such machine can be had here";
  start({"python3", "-uc", R"py(if True:
      import subprocess, sys, time
      before = time.monotonic(), time.time()
      print("ready")
      for _ in sys.stdin: print("alive")
      now = time.monotonic()
      childs = float(subprocess.check_output([sys.executable, "-c", "import time; print(time.monotonic())"]))
      print(now <= childs <= time.monotonic(), time.time() - before[1] - (time.monotonic() - before[0]) > 0.2))py"});
  child_->await_out("ready");
  const std::string image = checkpoint_and_exit();
  usleep(300'000);
  restart(image);
  EXPECT_THAT(finish().out, EndsWith("True True\n"));
}

TEST_F(Scripts, LimitsThatAScriptSetForAStepComeBack) {
  start(
      script("(ulimit -t 900 -n 99; exec bash -c 'echo ready; " + kAnswer + "ulimit -t; ulimit -n'); true"));
  child_->await_out("ready");
  restart(checkpoint_and_exit());
  restart(checkpoint_and_exit());
  EXPECT_THAT(finish().out, EndsWith("900\n99\n"));
}

TEST_F(Scripts, AScriptThatEndsItsOwnGroupHasNotAskedForACheckpoint) {
  // A child that has yet to exec would run the trap too.
  const char* script = "trap 'kill 0' EXIT; sleep 99 & until [[ $(</proc/$!/comm) == sleep ]]; do :; done";
  EXPECT_EQ(hkc({"run", "--resume", "--", "bash", "-c", script}).status, 128 + SIGTERM);
}

TEST_F(Scripts, GivingAFileAwayStaysForbiddenAndNotInvalid) {
  machine_ = {"ordinary_user"};
  if (hkc({"--version"}).status == 77) GTEST_SKIP() << "no such machine can be had here";
  start(script("touch mine; echo ready; " + kAnswer + "LC_ALL=C chown 0 mine 2>&1"));
  child_->await_out("ready");
  restart(checkpoint_and_exit());
  EXPECT_THAT(finish().out, EndsWith("Operation not permitted\n"));
}

TEST_F(Scripts, AScriptMayAskForItsOwnCheckpoint) {
  start(script(R"("$0"/../bin/hkc checkpoint --exit $$ >/dev/null; )" + kAnswer + "echo after"));
  ASSERT_EQ(child_->wait().status, 75);
  restart(folder_ / "hkc-images");
  EXPECT_THAT(finish().out, EndsWith("after\n"));
}

TEST_F(Scripts, AChildCallsTheApi) {
  start(script(R"("$0"/jobs_steps checkpoint restarted; )" + kAnswer + "echo after"));
  child_->await_out("restarted");
  EXPECT_EQ(finish().out, "checkpoint: 0\nrestarted: 0\nafter\n");
  restart(folder_ / "hkc-images");
  EXPECT_EQ(finish().out, "checkpoint: 1\nrestarted: 1\nalive\nafter\n");
}

class CudaSteps : public JobTest, public testing::WithParamInterface<const char*> {};

TEST_P(CudaSteps, AreEachCaughtMidKernel) {
  const Words job = script(R"(step() { "$0"/../samples/monte_carlo ctas=$1 threads=32 paths=512 >$1; }
                              step 6 & step 8 & )" +
                           kAnswer + "wait; cat 6 8");
  start(job);
  const std::string undisturbed = finish().out;
  start(job, {{"SOFTGPU_HOLD_AT", "20000"}, {"HKC_DATA_PATH", GetParam()}});
  for (int held = 0; held < 2; ++held) child_->await_err("softgpu: held at");
  const std::string image = checkpoint();
  EXPECT_EQ(finish().out, undisturbed);
  const auto shown = nlohmann::json::parse(hkc({"inspect", "--json", image}).out);
  ASSERT_EQ(shown["launches"].size(), 2U) << shown;
  for (const auto& launch : shown["launches"]) EXPECT_GT(launch["ctas"]["in_flight"], 0) << launch;
  restart(image);
  restart(checkpoint_and_exit());
  EXPECT_EQ(finish().out, "alive\n" + undisturbed);
}

INSTANTIATE_TEST_SUITE_P(Scripts, CudaSteps, testing::Values("driver", "direct"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace hkc::test
