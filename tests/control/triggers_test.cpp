#include <csignal>

#include "src/control/client.h"
#include "tests/control/subject.h"

namespace hkc::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::MatchesRegex;
using Triggers = SubjectTest;

TEST_F(Triggers, TheSignalGivesOneImageAndOneLine) {
  start();
  ask("chdir");
  child_->signal(SIGUSR1);
  const std::string image = await_saved();
  EXPECT_EQ(image, folder_ / ("hkc-images/control_subject-" + pid() + "-000001.hkc"));
  EXPECT_EQ(ask("count"), 1);
  const Outcome outcome = finish();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err,
              MatchesRegex("hkc: checkpoint saved: [^\n]* \\([0-9.]+ .iB, stall [0-9.]+ m?s\\)\n"));
  EXPECT_EQ(hkc({"verify", image}).status, 0);
}

TEST_F(Triggers, AnotherSignalLeavesTheUsualOneToTheProgram) {
  start({{"HKC_SIGNAL", " sigusr2 "}, {"HKC_DIR", "mes données/été"}});
  child_->signal(SIGUSR2);
  EXPECT_THAT(await_saved(), HasSubstr("/mes données/été/"));
  child_->signal(SIGUSR1);
  EXPECT_EQ(child_->wait().status, 128 + SIGUSR1);
}

TEST_F(Triggers, ABurstOfSignalsSharesCheckpoints) {
  start({{"HKC_KEEP", "0"}, {"HKC_COMPRESS", "5"}});
  for (int i = 0; i < 100; ++i) child_->signal(SIGUSR1);
  await_saved();
  checkpoint();
  const Outcome outcome = finish();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(count_lines(outcome.err, "checkpoint saved"), images().size());
  EXPECT_LT(images().size(), 100U);
}

TEST_F(Triggers, ARequestDuringACheckpointGetsAnImageOfItsOwn) {
  start({{"HKC_COMPRESS", "7"}});
  ask("fill");
  begin_checkpoint();
  ask("count");
  child_->signal(SIGUSR1);
  await_saved();
  const std::string second = await_saved();
  restart(second);
  EXPECT_EQ(ask("count"), 2);
  EXPECT_EQ(count_lines(finish().err, "hkc: checkpoint"), 0U);
}

TEST_F(Triggers, TheIntervalRepeatsAndNeverExits) {
  start({{"HKC_INTERVAL", "20ms"}, {"HKC_EXIT", "yes"}});
  for (int i = 0; i < 3; ++i) await_saved();
  EXPECT_EQ(finish().status, 0);
}

TEST_F(Triggers, EachWayToExitLeavesAnImageThatGoesOn) {
  const std::vector<std::pair<Environment, std::function<void()>>> ways{
      {{{"HKC_EXIT", "True"}}, [&] { child_->signal(SIGUSR1); }},
      {{{"HKC_EXIT_SIGNAL", "TERM"}}, [&] { child_->signal(SIGTERM); }},
      {{}, [&] { EXPECT_EQ(hkc({"checkpoint", "--exit", pid()}).status, 0); }}};
  for (const auto& [env, request] : ways) {
    start(env);
    for (long generation = 1; generation <= 2; ++generation) {
      EXPECT_EQ(ask("count"), generation);
      request();
      const std::string image = await_saved();
      ASSERT_EQ(child_->wait().status, 75);
      restart(image);
    }
    EXPECT_EQ(finish().status, 0);
  }
}

TEST_F(Triggers, TheExitSignalWorksForPidOne) {
  const Words as_init{"unshare", "--user",       "--map-root-user", "--pid",
                      "--fork",  "--kill-child", "--mount-proc"};
  Words probe = as_init;
  probe.emplace_back("true");
  if (run({probe}).status != 0) GTEST_SKIP() << "no namespaces here";
  Words before = as_init;
  before.insert(before.end(), {built("bin/hkc"), "run", "--exit-signal", "TERM"});
  start({{"LD_PRELOAD", ""}}, before);
  ASSERT_EQ(ask("pid"), 1);
  checkpoint();
  await_saved();
  kill(control::find_descendants(child_->pid()).at(0).pid, SIGTERM);
  await_saved();
  EXPECT_EQ(child_->wait().status, 75);
}

TEST_F(Triggers, ARestartTakesItsSettingsFromTheImageAndThenFromHkcRestart) {
  start({{"HKC_KEEP", "1"}, {"HKC_DIR", "first"}});
  const std::string image = checkpoint();
  restart(image, {{"HKC_DIR", folder_ / "second"}, {"HKC_SIGNAL", "USR2"}});
  checkpoint();
  await_saved();
  child_->signal(SIGUSR2);
  await_saved();
  EXPECT_THAT(images(folder_ / "second"), ElementsAre(3));
  EXPECT_THAT(images(folder_ / "first"), ElementsAre(1));
}

TEST_F(Triggers, ARehearsalComesUnaskedAndAgainWhenTheJobHasChanged) {
  start({{"LD_PRELOAD", ""}}, {built("bin/hkc"), "run", "--rehearse"});
  await_saved();
  child_->await_err("hkc: rehearsal passed");
  ASSERT_EQ(ask("cuda"), 0);
  child_->await_err("hkc: rehearsal passed");
}

TEST_F(Triggers, AScriptRehearsesOnceForAllItsProcesses) {
  start({{"HKC_REHEARSE", "on"}}, {"bash", "-c", R"("$0"; true)"});
  ASSERT_EQ(ask("cuda"), 0);
  EXPECT_THAT(await_saved(), HasSubstr("/bash-"));
  child_->await_err("hkc: rehearsal passed");
  EXPECT_EQ(count_lines(finish().err, ""), 2U);
}

TEST_F(Triggers, TheChannelIgnoresARequestWithoutTheSecret) {
  start();
  control::Endpoint endpoint = control::find_endpoint(child_->pid()).value().value();
  endpoint.secret.back() ^= 1;
  ASSERT_TRUE(control::Call::send(endpoint, control::Verb::checkpoint_and_exit));
  // Requests are answered in order.
  EXPECT_THAT(hkc({"status", pid()}).out, HasSubstr("none yet"));
  EXPECT_EQ(finish().status, 0);
  EXPECT_THAT(images(), IsEmpty());
}

TEST_F(Triggers, AnotherUserCannotLearnTheSecret) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can become another user";
  start();
  const pid_t target = child_->pid();
  const auto as_stranger = [&] {
    if (setuid(65534) != 0) _exit(2);
    const auto found = control::find_endpoint(target);
    _exit(!found && found.error().what.ends_with("can't be reached by this user") ? 0 : 1);
  };
  EXPECT_EXIT(as_stranger(), testing::ExitedWithCode(0), "");
}

TEST_F(Triggers, SurviveAProgramThatClosesEveryDescriptor) {
  start();
  ask("close-all");
  child_->signal(SIGUSR1);
  await_saved();
  checkpoint();
}

}  // namespace
}  // namespace hkc::test
