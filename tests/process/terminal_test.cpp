// A shell with job control, restarted from a script on another terminal.
#include <csignal>

#include "tests/process/subject.h"

namespace hkc::test {
namespace {

using testing::HasSubstr;

class JobControl : public ProcessTest, public testing::WithParamInterface<const char*> {
 protected:
  Command on_terminal(const Arguments& command) const {
    return {
        on_machine("terminal", command), {{"PS1", ""}, {"TERM", "dumb"}, {"HISTFILE", ""}}, folder_.path()};
  }

  // The terminal echoes what is typed, so the answer must differ from it.
  static void expect_answer(Child& terminal, const std::string& typed, const std::string& answer) {
    terminal.write_input(typed + "\n");
    terminal.await_out(answer);
  }

  // Saves the shell while sed has the terminal and another job is stopped.
  std::string image_of_busy_shell() {
    Child terminal(
        on_terminal({"env", "LD_PRELOAD=" + built("lib/libhkc.so"), "bash", "--norc", "--noediting", "-i"}));
    expect_answer(terminal, "n=40; sh -c 'kill -STOP $$; echo $((6 * 9))'", "Stopped");
    expect_answer(terminal, "sh -c 'echo is=$((1 + 1)); exec sed -u s/a/b/'", "is=2");
    expect_answer(terminal, "a one", "b one");
    terminal.signal(SIGUSR1);
    const std::string line = terminal.await_out("hkc: checkpoint ");
    EXPECT_THAT(line, HasSubstr("saved"));
    return folder_.path() + "/hkc-images";
  }
};

TEST_P(JobControl, GoesOnAndGivesTheTerminalBack) {
  const std::string image = image_of_busy_shell();
  Arguments script = {"sh", "-c", "\"$@\"; echo ended=$?; read -r line; echo read=$line", "sh"};
  for (const std::string& word : restart({image}, GetParam()).argv) script.push_back(word);
  Child terminal(on_terminal(script));
  expect_answer(terminal, "a two", "b two");
  terminal.write_input("\x1a");
  terminal.await_out("Stopped");
  expect_answer(terminal, "fg %1", "54");
  expect_answer(terminal, "/bin/echo $((n + 2))", "42");
  expect_answer(terminal, "kill -KILL %2; wait -f %2; /bin/echo $((n + 3))", "43");
  expect_answer(terminal, "exit 3", "ended=3");
  expect_answer(terminal, "more", "read=more");
  EXPECT_EQ(terminal.wait().status, 0);
}

INSTANTIATE_TEST_SUITE_P(Process, JobControl, testing::Values("usual", "no_namespaces"),
                         [](const auto& info) { return std::string(info.param); });

}  // namespace
}  // namespace hkc::test
