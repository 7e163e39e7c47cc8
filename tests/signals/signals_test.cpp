// The claimed signals in a job of several processes, and io_uring, which follows the job's settings likewise.
#include <gmock/gmock.h>
#include <sys/wait.h>

#include <csignal>
#include <optional>
#include <thread>

#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace hkc::test {
namespace {

using testing::HasSubstr;
using testing::Not;
using Words = std::vector<std::string>;

size_t count_of(const std::string& text, std::string_view part) {
  size_t count = 0;
  for (size_t at = 0; (at = text.find(part, at)) != std::string::npos; ++at) ++count;
  return count;
}

Words the_case(const std::string& name) { return {built("programs/signal_cases"), name}; }
Words script(const std::string& text) { return {"bash", "-c", text, built("programs/signal_cases")}; }

class JobSignals : public testing::Test {
 protected:
  Command under_hkc(Words words, Environment env = {}) const {
    env.insert({{"LD_PRELOAD", built("lib/libhkc.so")}, {"HKC_EXIT_SIGNAL", "TERM"}});
    return {std::move(words), env, folder_.path()};
  }

  void expect_as_without_hkc(const Words& words) const {
    SCOPED_TRACE(words.size() == 2 ? words[1] : words[2]);
    const Outcome expected = run({words, {}, folder_.path()});
    const Outcome outcome = run(under_hkc(words));
    EXPECT_EQ(outcome.out, expected.out);
    EXPECT_EQ(outcome.status, expected.status);
    EXPECT_THAT(outcome.err, Not(HasSubstr("hkc: checkpoint")));
  }

  TempDir folder_{TempDir::Place::memory};
};

TEST_F(JobSignals, ThoseFromInsideActAsWithoutHkc) {
  for (const char* name : {"kill", "raw_kill", "group", "sigqueue", "interrupts", "sigwait", "signalfd",
                           "parents_death", "inherited", "raises_again"}) {
    expect_as_without_hkc(the_case(name));
  }
}

TEST_F(JobSignals, AScriptEndsItsChildren) {
  for (const char* text :
       {"sleep 100 & kill $!; wait $!; echo $?", "sleep 100 & env kill -USR1 $!; wait $!; echo $?",
        "timeout 0.05 sleep 100; echo $?", "sleep 100 & kill 0; echo survived"}) {
    expect_as_without_hkc(script(text));
  }
}

TEST_F(JobSignals, AProgramWithNoHandlerMayAskForACheckpoint) {
  Child job(under_hkc(script("kill -USR1 $$; read -r; kill $$; read -r")));
  job.await_err("checkpoint saved");
  job.write_input("\n");
  job.await_err("checkpoint saved");
  EXPECT_EQ(job.wait().status, 75);
}

TEST_F(JobSignals, AHandlerForTheCheckpointSignalGetsOneWarning) {
  constexpr std::string_view kWarning = "has a handler for signal 10";
  EXPECT_EQ(count_of(run(under_hkc(script("trap : USR1; trap true USR1"))).err, kWarning), 1U);
  EXPECT_EQ(run(under_hkc(script("trap : EXIT TERM"))).err, "");
  Child job(under_hkc(script("for _ in 1 2; do bash -c 'trap : USR1' 2>&1; done; read -r")));
  job.await_err(kWarning);
  job.close_input();
  const Outcome outcome = job.wait();
  EXPECT_EQ(count_of(outcome.err, kWarning), 1U);
  EXPECT_EQ(outcome.out, "");
}

TEST_F(JobSignals, OneSentToEveryProcessIsOneRequestAndKillsNone) {
  Child job(under_hkc(script("set -o pipefail; cat | (cat; true) | env -i cat")));
  job.write_input("ready\n");
  job.await_out("ready");
  kill(-job.pid(), SIGUSR1);
  job.await_err("hkc: checkpoint ");
  job.write_input("alive\n");
  job.await_out("alive");
  job.close_input();
  const Outcome outcome = job.wait();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(count_of(outcome.err, "hkc: checkpoint "), 1U) << outcome.err;
}

TEST_F(JobSignals, AChildPassesOneOnOrElseTakesIt) {
  Child job(under_hkc(script("sh -c 'echo $$; exec cat' <&0 & wait")));
  const pid_t child = std::stoi(job.await_out(""));
  for (int round = 0; round < 2; ++round) {
    kill(child, SIGUSR1);
    job.await_err("hkc: checkpoint ");
  }
  job.write_input("alive\n");
  job.await_out("alive");
  job.signal(SIGKILL);
  siginfo_t ended = {};
  waitid(P_PID, job.pid(), &ended, WEXITED | WNOWAIT);
  kill(child, SIGTERM);
  job.wait();  // For the end of the output, which the child holds open.
}

TEST_F(JobSignals, NoneKillsAProcessThatIsStarting) {
  Child job(under_hkc(the_case("launches"), {{"HKC_DIR", "/dev/null/nowhere"}, {"HKC_LOG", "error"}}));
  job.await_out("ready");
  for (int round = 0; round < 300; ++round) {
    kill(-job.pid(), SIGUSR1);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  job.close_input();
  EXPECT_THAT(job.wait().out, HasSubstr("\n0 failed"));
}

TEST_F(JobSignals, ARequestOutlastsAnExec) {
  const std::string endless = folder_ / "endless";
  write_file(endless, "exec bash \"$0\"\n").value();
  Child job(under_hkc(script("echo ready; exec bash " + endless)));
  job.await_out("ready");
  for (int round = 0; round < 5; ++round) {
    job.signal(SIGUSR1);
    job.await_err("checkpoint saved");
  }
  job.signal(SIGTERM);
  EXPECT_EQ(job.wait().status, 75);
}

TEST_F(JobSignals, ChildrenFollowTheSettingsOfARestart) {
  Child first(under_hkc(script("echo ready; read -r; sh -c 'echo $$; exec cat'; echo $?")));
  first.await_out("ready");
  first.signal(SIGTERM);
  ASSERT_EQ(first.wait().status, 75);
  // The signal goes to the group, since the pids that the job prints may be its own.
  Child job({{built("bin/hkc-restart"), folder_ / "hkc-images"}, {{"HKC_SIGNAL", "USR2"}}});
  job.write_input("\n");
  job.await_out("");
  kill(-job.pid(), SIGUSR2);
  job.await_err("hkc: checkpoint ");
  job.close_input();
  EXPECT_EQ(job.await_out(""), "0");
}

TEST_F(JobSignals, IoUringSeemsToBeMissingUnlessItIsAllowed) {
  const std::string plain = run({the_case("rings")}).out;
  const Words both = script(R"(env -i "$0" rings; exec "$0" rings)");
  EXPECT_EQ(run(under_hkc(both, {{"HKC_IO_URING", "1"}})).out, plain + plain);
  EXPECT_EQ(count_of(run(under_hkc(both)).out, fmt::format(": {}\n", ENOSYS)), 2 * count_of(plain, "\n"));
}

}  // namespace
}  // namespace hkc::test
