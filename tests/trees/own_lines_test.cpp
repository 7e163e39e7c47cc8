// hkc's lines reach the launcher's stderr or nothing, whatever a job does with descriptor 2.
#include "tests/trees/job.h"

namespace hkc::test {
namespace {

using testing::HasSubstr;

const std::string kWritesDataToTwo =
    "exec 2>data; echo 1 >&2; echo $$ >pid; echo ready; " + kAnswer + "echo 2 >&2";

class OwnLines : public JobTest {
 protected:
  // In `line`, $0 is the folder of hkc's commands, and $1 is `job`.
  void launch(const std::string& line, const std::string& job = "") {
    child_.emplace(Command{{"bash", "-c", line, built("bin"), job}, {}, folder_.path()});
  }
  // Any process of the job will do, by its id outside namespaces.
  void ask(const std::string& process, const Words& flags = {}) {
    Words arguments{"checkpoint", process};
    arguments.insert(arguments.end(), flags.begin(), flags.end());
    const Outcome asked = hkc(arguments);
    ASSERT_EQ(asked.status, 0) << asked.err;
  }
  std::string job_pid() const { return std::to_string(std::stoi(contents("pid"))); }
};

TEST_F(OwnLines, ReachAPipeThatOnlyTheLauncherStillHas) {
  launch(R"("$0"/hkc run -- bash -c "$1"; exit)", kWritesDataToTwo + "; exit");
  child_->await_out("ready");
  ask(job_pid());
  child_->await_err("hkc: checkpoint saved");
  ask(job_pid(), {"--exit"});
  EXPECT_THAT(child_->wait().err, HasSubstr("-000002.hkc"));
  EXPECT_EQ(contents("data"), "1\n");
}

TEST_F(OwnLines, ReachAFileThatNobodyHasOpenAfterAnExecAndARestart) {
  launch(R"(exec "$0"/hkc run -- bash -c 'exec bash -c "$0" 2>&-' "$1" 2>first)", kWritesDataToTwo);
  child_->await_out("ready");
  ask(pid(), {"--exit"});
  child_->wait();
  const std::string first = contents("first");
  EXPECT_THAT(first, HasSubstr("hkc: checkpoint saved"));

  launch(R"(exec "$0"/hkc-restart hkc-images 2>second)");
  child_->write_input("\n");
  child_->await_out("alive");
  ask(pid());
  EXPECT_EQ(finish().status, 0);
  EXPECT_THAT(contents("second"), HasSubstr("hkc: checkpoint saved"));
  EXPECT_EQ(contents("first"), first);
  EXPECT_EQ(contents("data"), "1\n2\n");
}

TEST_F(OwnLines, ReachTheRestartsPipeThroughItsNamespaces) {
  start(script(kWritesDataToTwo));
  child_->await_out("ready");
  restart(checkpoint_and_exit());
  checkpoint();
  child_->await_err("hkc: checkpoint saved");
  EXPECT_EQ(finish().status, 0);
  EXPECT_EQ(contents("data"), "1\n2\n");
}

TEST_F(OwnLines, StayOutOfAPipeThatTheJobReads) {
  start(script("echo \"[$(HKC_KEEP=many /bin/true 2>&1)]\""));
  const Outcome outcome = finish();
  EXPECT_EQ(outcome.out, "[]\n");
  EXPECT_THAT(outcome.err, HasSubstr("hkc: bad value 'many'"));
}

TEST_F(OwnLines, GoNowhereOnceTheirReaderHasSeenTheEnd) {
  launch(R"(mkfifo fifo; { cat fifo; echo ended >&2; } & exec "$0"/hkc run -- bash -c "$1" 2>fifo)",
         kWritesDataToTwo);
  child_->await_out("ready");
  child_->await_err("ended");
  ask(pid());
  EXPECT_EQ(finish().status, 0);
  EXPECT_EQ(contents("data"), "1\n2\n");
}

TEST_F(OwnLines, GoNowhereIfTheLauncherGaveNoStderr) {
  launch(R"(exec "$0"/hkc run -- bash -c "$1" 2>&-)", kWritesDataToTwo);
  child_->await_out("ready");
  ask(pid());
  ask(pid(), {"--exit"});
  EXPECT_EQ(child_->wait().status, 75);
  EXPECT_EQ(contents("data"), "1\n");
}

}  // namespace
}  // namespace hkc::test
