#include "tests/process/subject.h"

#include <unistd.h>

#include <csignal>

namespace hkc::test {
namespace {

bool has_child(pid_t pid) {
  return !read_file(fmt::format("/proc/{0}/task/{0}/children", pid)).value().empty();
}

}  // namespace

Arguments on_machine(const std::string& machine, const Arguments& command) {
  Arguments all = {built("programs/process_machine"), machine};
  all.insert(all.end(), command.begin(), command.end());
  return all;
}

bool machine_is_possible(const std::string& machine) {
  const TempDir folder;
  return run({on_machine(machine, {"true"}), {}, folder.path()}).status == 0;
}

void await_signals_held(const Child& restart) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (std::chrono::steady_clock::now() < deadline) {
    const std::string status = read_file(fmt::format("/proc/{}/status", restart.pid())).value();
    if (status.find("SigBlk:\tffff") != std::string::npos || status.find("State:\tZ") != std::string::npos)
      return;
    // gVisor shows no masks. hkc-restart starts its child later.
    if (status.find("SigBlk:") == std::string::npos && has_child(restart.pid())) return;
    usleep(500);
  }
}

Arguments ProcessTest::subject(const std::string& name, const std::string& argument) {
  return {built("programs/process_subject"), name, argument};
}

Command ProcessTest::preloaded(const Arguments& command, Environment env) const {
  env["LD_PRELOAD"] += " " + built("lib/libhkc.so");
  return {command, env, folder_.path()};
}

Command ProcessTest::restart(const Arguments& arguments, const std::string& machine) const {
  Arguments command = {built("bin/hkc-restart")};
  command.insert(command.end(), arguments.begin(), arguments.end());
  return {on_machine(machine, command), {}, folder_.path()};
}

std::string ProcessTest::checkpoint(Child& app) {
  app.signal(SIGUSR1);
  const std::string line = app.await_err("hkc: checkpoint ");
  const size_t end = line.find(".hkc");
  if (line.find("saved") == std::string::npos || end == std::string::npos) fail({line});
  const size_t begin = line.find('/');
  return line.substr(begin, end - begin) + ".hkc";
}

std::string ProcessTest::image_of(const Arguments& command, const Environment& env) const {
  Child app(preloaded(command, env));
  app.await_out("ready");
  return checkpoint(app);
}

Outcome ProcessTest::finish(Child& app) {
  // A restart that fails closes its input.
  signal(SIGPIPE, [](int) {});
  static_cast<void>(attempt([&] { app.write_input("\n"); }));
  Outcome outcome = app.wait();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, testing::EndsWith("ok\n"));
  return outcome;
}

Outcome ProcessTest::finish(const Command& command) {
  Child app(command);
  return finish(app);
}

}  // namespace hkc::test
