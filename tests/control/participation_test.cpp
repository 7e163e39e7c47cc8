#include <csignal>

#include "tests/control/subject.h"

namespace hkc::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;
using Participation = SubjectTest;

const Words kWrapper{"bash", "-c", R"("$0"; echo "status $?")"};

TEST_F(Participation, AForkedChildIsLeftAlone) {
  start();
  EXPECT_EQ(ask("threads"), 2);
  EXPECT_EQ(ask("child-threads"), 1);
  EXPECT_EQ(ask("child-signal"), 128 + SIGUSR1);
  checkpoint();
}

TEST_F(Participation, ADescendantGetsAThreadWhenItInitialisesCuda) {
  start({}, kWrapper);
  EXPECT_EQ(ask("threads"), 1);
  checkpoint();
  ASSERT_EQ(ask("cuda"), 0);
  EXPECT_GT(ask("threads"), 1);
  EXPECT_THAT(checkpoint(), HasSubstr(fmt::format("/bash-{}-", pid())));
  EXPECT_THAT(hkc({"status", pid()}).out, HasSubstr("programs/control_subject"));
}

TEST_F(Participation, AJobPassesSignalsOnToOneBelowItAndSeesTheExitStatus) {
  start({{"HKC_EXIT_SIGNAL", "TERM"}},
        {"bash", "-c", R"("$0" run -- "$1"; echo "status $?")", built("bin/hkc")});
  ASSERT_EQ(ask("cuda"), 0);
  child_->signal(SIGUSR1);
  EXPECT_THAT(await_saved(), HasSubstr("/control_subject-"));
  child_->signal(SIGTERM);
  const Outcome outcome = child_->wait();
  EXPECT_THAT(outcome.out, HasSubstr("status 75\n"));
  EXPECT_EQ(count_lines(outcome.err, ""), 2U) << outcome.err;
  EXPECT_THAT(images(), ElementsAre(1, 2));
}

TEST_F(Participation, TheFirstProcessStaysInAcrossExec) {
  start({}, {"bash", "-c", R"(exec "$0")"});
  checkpoint();
  ask("count");
  child_->write_input("exec\n");
  EXPECT_EQ(ask("count"), 1);
  checkpoint();
  EXPECT_THAT(images(), ElementsAre(1, 2));
}

TEST_F(Participation, AProgramWhoseMainThreadHasEndedIsReachedAndExits) {
  start();
  child_->write_input("end-main-thread\n");
  ask("count");
  checkpoint();
  EXPECT_EQ(finish().status, 0);
}

TEST_F(Participation, UnshareStillWorks) {
  const Words unshare{"unshare", "--user", "--map-root-user", "true"};
  if (run({unshare}).status != 0) GTEST_SKIP() << "no user namespaces here";
  const Outcome outcome = run({unshare, {{"LD_PRELOAD", built("lib/libhkc.so")}}});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
}

TEST_F(Participation, OurOwnCommandsIgnoreThePreload) {
  const Outcome outcome = hkc({"--version"}, {{"LD_PRELOAD", built("lib/libhkc.so")}, {"HKC_KEEP", "bad"}});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.err, "");
}

TEST_F(Participation, ABadSettingStopsTheProgramAndAnUnknownOneWarnsOnce) {
  const Outcome stopped =
      run({{"echo", "ran"}, {{"LD_PRELOAD", built("lib/libhkc.so")}, {"HKC_FREEZE", "now"}}});
  EXPECT_EQ(stopped.status, 125);
  EXPECT_EQ(stopped.out, "");
  EXPECT_EQ(stopped.err, "hkc: bad value 'now' for HKC_FREEZE; use inflight, cta or drain\n");

  start({{"HKC_INTERVALL", "5"}}, kWrapper);
  const Outcome warned = finish();
  EXPECT_THAT(warned.err, StartsWith("hkc: warning: HKC_INTERVALL is not a setting"));
  EXPECT_EQ(count_lines(warned.err, ""), 1U);
}

}  // namespace
}  // namespace hkc::test
