// A supervisor replays piped standard input.
#include <sys/stat.h>

#include <thread>

#include "tests/jobs/steps.h"

namespace hkc::test {
namespace {

using testing::EndsWith;
using testing::HasSubstr;

class PipedInput : public StepsTest {
 protected:
  // `script` runs the program as "$@".
  Outcome in_script(const std::string& script, Words before, const Words& commands,
                    const Environment& env = {}) const {
    before.insert(before.begin(), {"sh", "-c", script, "sh"});
    return run(steps(before, commands, env));
  }

  void expect_undisturbed_sum(const std::string& script, const Words& commands) const {
    Words reads = commands;
    std::erase_if(reads, [](const std::string& each) { return !each.starts_with("read") && each != "sum"; });
    const std::string expected = in_script(script, {}, reads).out;
    const Outcome outcome = in_script(script, supervise_, commands);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.out, EndsWith(expected.substr(expected.rfind("sum: "))));
  }

  const Words supervise_ = hkc_run({"--supervise", "--backoff=0"});
};

TEST_F(PipedInput, IsReplayedFromTheStartAndFromEachCheckpoint) {
  expect_undisturbed_sum(R"(seq 500000 | "$@")",
                         {"read=7", "die-once=a", "checkpoint", "read=5000", "die-once=b", "read=900000",
                          "checkpoint", "read=900000", "die-once=c", "read=9000000", "die-once=d", "sum"});
}

TEST_F(PipedInput, IsReplayedFromAnOlderCheckpoint) {
  expect_undisturbed_sum(R"(seq 100000 | "$@")",
                         {"read=10", "checkpoint", "read=400000", "doom-once=a", "checkpoint", "read=10",
                          "meet-doom", "read=9000000", "sum"});
}

TEST_F(PipedInput, WhatIsNotReadIsLeftForTheNextCommand) {
  expect_undisturbed_sum(R"(seq 50000 | { "$@"; cksum; })", {"die-once=a", "sum"});
  expect_undisturbed_sum(R"(seq 50000 | { "$@"; cksum; })", {"read=5000", "die-once=b", "sum"});
  expect_undisturbed_sum(R"(seq 5000 | { "$@"; cksum; })", {"read=3", "checkpoint", "die-once=c", "sum"});
}

TEST_F(PipedInput, ARestartIsRefusedIfThereWasNoRoomForIt) {
  for (const char* first : {"checkpoint", "step"}) {
    const Outcome outcome =
        in_script(R"(seq 900000 | "$@")", hkc_run({"--supervise", "--retries=2", "--backoff=0"}),
                  {first, "read=3000000", "crash"}, {{"HKC_HISTORY_LIMIT", "1M"}});
    EXPECT_EQ(outcome.status, 125);
    EXPECT_THAT(outcome.err, HasSubstr("no room to keep the standard input"));
  }
}

TEST_F(PipedInput, WhatIsKeptGoesWithTheImages) {
  child_.emplace(steps(hkc_run({"--supervise", "--keep=1"}), {}));
  constexpr size_t kRound = 1 << 20;
  const auto kept_bytes = [&] {
    const std::string fds = fmt::format("/proc/{}/fd/", child_->pid());
    const Words names = list_directory(fds).value();
    size_t bytes = 0;
    for (const std::string& name : names) {
      if (struct stat status{}; stat((fds + name).c_str(), &status) == 0 && S_ISREG(status.st_mode))
        bytes += status.st_blocks * 512;
    }
    return bytes;
  };
  child_->write_input(fmt::format("read={}\n{}", kRound, std::string(kRound, 'x')));
  child_->await_out("read=");
  EXPECT_GE(kept_bytes(), kRound);
  for (const auto deadline = std::chrono::steady_clock::now() + kPatience; kept_bytes() > kRound / 8;) {
    ASSERT_LT(std::chrono::steady_clock::now(), deadline);
    ask("checkpoint");
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
  }
  child_->write_input("step\ndie-once=a\nstep\n");
  child_->close_input();
  EXPECT_THAT(child_->wait().out, EndsWith("step: 1\ndie-once=a: 0\nstep: 2\n"));
}

}  // namespace
}  // namespace hkc::test
