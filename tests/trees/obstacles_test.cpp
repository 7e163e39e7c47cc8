// Helpers that can't be saved, and requests that meet them.
#include <sys/socket.h>
#include <sys/un.h>

#include <csignal>

#include "tests/trees/job.h"

namespace hkc::test {
namespace {

using testing::HasSubstr;
using Obstacles = JobTest;

TEST_F(Obstacles, ALastingOneIsWarnedOfAndRefusedWithAdviceThatWorks) {
  const Words job = script(R"("$0"/tree_static & )" + kAnswer + "kill $!; wait $!; echo status $?");
  start(job, {{"HKC_PATIENCE", "0"}});
  child_->await_out("static");
  EXPECT_THAT(child_->await_err("warning"), HasSubstr("(tree_static)"));
  const Outcome refused = hkc({"checkpoint", pid()});
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.err, HasSubstr("HKC_EXPENDABLE=tree_static"));
  EXPECT_THAT(finish().out, HasSubstr("status 143\n"));

  start(script(R"("$0"/tree_static & )" + kAnswer + "wait $!; echo status $?"),
        {{"HKC_EXPENDABLE", "tree_static"}});
  child_->await_out("static");
  const std::string image = checkpoint();
  restart(image);
  EXPECT_THAT(finish().out, HasSubstr("status 0\n"));
}

TEST_F(Obstacles, AChildsSocketsAreWarnedOf) {
  const Fd listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  (folder_ / "outside").copy(address.sun_path, sizeof address.sun_path - 1);
  ASSERT_EQ(bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
  ASSERT_EQ(listen(listener.get(), 1), 0);
  start(shape("strange_sockets"));
  const Fd accepted(accept(listener.get(), nullptr, nullptr));
  child_->await_out("ready");
  EXPECT_THAT(hkc({"status", pid()}).out,
              testing::AllOf(HasSubstr("a unix connection that leads out"), HasSubstr("a NETLINK socket")));
  child_->await_err("warning");
}

TEST_F(Obstacles, AChildThatNoRestartCouldMakeIsRefusedAndUnharmed) {
  for (const auto& [name, why] :
       {std::pair("traced", "is traced by another process of the job"),
        std::pair("one_table", "one table of descriptors"), std::pair("in_proc", "a folder of a process")}) {
    start(shape(name), {{"HKC_PATIENCE", "0"}});
    child_->await_out("ready");
    EXPECT_THAT(hkc({"checkpoint", pid()}).err, HasSubstr(why));
    EXPECT_THAT(finish().out, HasSubstr("right"));
  }
}

TEST_F(Obstacles, APassingOneIsWaitedFor) {
  start(script(R"("$0"/tree_static & read -r; kill $!; wait; )" + kAnswer), {{"HKC_LOG", "debug"}});
  child_->await_out("static");
  child_->signal(SIGUSR1);
  child_->await_err("an obstacle that may pass");
  child_->write_input("\n");
  EXPECT_THAT(child_->await_err("hkc: checkpoint "), HasSubstr("saved"));
}

TEST_F(Obstacles, TheProgramGetsAnExitSignalThatMeetsOne) {
  start(script(R"(trap 'kill $!; echo own way; exit 3' TERM; "$0"/tree_static & wait)"),
        {{"HKC_EXIT_SIGNAL", "TERM"}, {"HKC_PATIENCE", "0"}});
  child_->await_out("static");
  child_->signal(SIGTERM);
  const Outcome outcome = child_->wait();
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.out, HasSubstr("own way"));
  EXPECT_THAT(outcome.err, HasSubstr("checkpoint refused"));
}

TEST_F(Obstacles, TheProgramGetsAnExitSignalWhoseImageFails) {
  for (const char* text : {"echo ready; read -r", "cat & echo ready; wait; read -r"}) {
    start(script(text),
          {{"HKC_EXIT_SIGNAL", "TERM"}, {"HKC_FAULT", "save-memory:error"}, {"HKC_PATIENCE", "0"}});
    child_->await_out("ready");
    child_->signal(SIGTERM);
    EXPECT_EQ(child_->wait().status, 128 + SIGTERM) << text;
  }
}

TEST_F(Obstacles, AFailureInAnyStepLeavesTheJobRunning) {
  for (const std::string step : {"stop-threads", "list-memory", "save-memory"}) {
    start(shape("channels"), {{"HKC_FAULT", step + ":error"}, {"HKC_PATIENCE", "0"}});
    child_->await_out("ready");
    for (const Words& request : {Words{"checkpoint", pid()}, Words{"checkpoint", "--exit", pid()}})
      EXPECT_THAT(hkc(request).err, HasSubstr("injected fault")) << step;
    EXPECT_THAT(finish().out, HasSubstr("right")) << step;
  }
}

}  // namespace
}  // namespace hkc::test
