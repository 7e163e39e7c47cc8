// Sandboxes, sanitizers, and what the launcher gave.
#include <csignal>

#include "tests/process/subject.h"

namespace hkc::test {
namespace {

using testing::HasSubstr;
using Runtimes = ProcessTest;

TEST_F(Runtimes, ASandboxThatCannotComeBackIsRefusedAndUnharmed) {
  for (const auto& [kind, reason] : {std::pair{"deadly", "could kill it"},
                                     {"unseen", "bypassed libc"},
                                     {"before_exec", "from before an exec"},
                                     {"namespace", "a namespace"}}) {
    if (kind == std::string_view("namespace") && run({{"unshare", "--user", "--uts", "true"}}).status != 0)
      continue;
    Child app(preloaded(subject("sandbox", kind)));
    app.await_out("ready");
    EXPECT_THAT(run({{built("bin/hkc"), "checkpoint", std::to_string(app.pid())}}).err, HasSubstr(reason));
    app.signal(SIGUSR1);
    finish(app);
  }
}

TEST_F(Runtimes, HkcWithdrawsFromAFilterThatWouldKillItsThread) {
  Child app(preloaded(subject("sandbox", "deadly_for_all")));
  app.await_err("there will be no checkpoints");
  app.await_out("ready");
  app.signal(SIGUSR1);
  finish(app);
}

TEST_F(Runtimes, ThePriorityThatAJobChoseComesBackAndTheLaunchersDoesNot) {
  const Arguments shows{"bash", "-c", "echo ready; read -r; nice; echo ok"};
  const std::string usual = run({{"nice"}}).out;
  Arguments own{"nice", "-n", "40"};
  own.insert(own.end(), shows.begin(), shows.end());
  EXPECT_THAT(finish(restart({image_of(own)})).out, HasSubstr("19\n"));

  Command launched = preloaded(shows);
  launched.argv.insert(launched.argv.begin(), {"nice", "-n", "40", built("bin/hkc"), "run", "--"});
  launched.env.erase("LD_PRELOAD");
  Child app(launched);
  app.await_out("ready");
  const std::string image = checkpoint(app);
  finish(app);
  EXPECT_THAT(finish(restart({image})).out, testing::StartsWith(usual));
}

TEST_F(Runtimes, AnAbsoluteTimerIsOnTimeOnAMachineThatWasBootedLater) {
  if (!machine_is_possible("booted_long_ago")) GTEST_SKIP() << "time namespaces are not allowed here";
  finish(restart({image_of(on_machine("booted_long_ago", subject("absolute_timers")))}, "no_namespaces"));
}

class Sanitized : public ProcessTest, public testing::WithParamInterface<const char*> {};

TEST_P(Sanitized, ProgramsRestartAndStillFindFaults) {
  const std::string program = built(std::string("programs/sanitized_") + GetParam());
  if (run({{program}}).status != 0) GTEST_SKIP() << "this sanitizer does not run on this kernel";
  Child app(preloaded({program}));
  app.await_out("ready");
  const std::string image = checkpoint(app);
  EXPECT_THAT(finish(app).err, testing::Not(HasSubstr("Sanitizer")));
  EXPECT_THAT(finish(restart({image})).err, testing::Not(HasSubstr("Sanitizer")));

  Child faulty(restart({image_of({program, "faulty"})}));
  faulty.write_input("\n");
  EXPECT_THAT(faulty.wait().err, testing::ContainsRegex("Sanitizer: (heap-buffer-overflow|data race)"));
}

INSTANTIATE_TEST_SUITE_P(Runtimes, Sanitized, testing::Values("address", "static_address", "thread"),
                         [](const auto& info) { return std::string(info.param); });

}  // namespace
}  // namespace hkc::test
