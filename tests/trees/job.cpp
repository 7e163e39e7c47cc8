#include "tests/trees/job.h"

#include <sys/stat.h>

namespace hkc::test {

Words shape(const std::string& name) { return {built("programs/tree_shapes"), name}; }
Words script(const std::string& text) { return {"bash", "-c", text, built("programs")}; }

JobTest::JobTest() { chmod(folder_.path().c_str(), 0777); }

Command JobTest::command(const std::string& program, const Words& arguments, Environment env) const {
  Words words;
  for (const std::string& kind : machine_)
    words.insert(words.end(), {built("programs/process_machine"), kind});
  words.push_back(built("bin/" + program));
  words.insert(words.end(), arguments.begin(), arguments.end());
  env.insert({{"LD_LIBRARY_PATH", built("lib/softgpu")}, {"HKC_CACHE", "off"}, {"HKC_FAILED_TRIALS", "off"}});
  return {words, env, folder_.path()};
}

void JobTest::start(const Words& words, const Environment& env) {
  Words arguments{"run", "--"};
  arguments.insert(arguments.end(), words.begin(), words.end());
  child_.emplace(command("hkc", arguments, env));
}

void JobTest::restart(const std::string& image, const Environment& env) {
  child_.emplace(command("hkc-restart", {image}, env));
  child_->write_input("\n");
  child_->await_out("alive");
}

Outcome JobTest::finish() {
  child_->close_input();
  return child_->wait();
}

Outcome JobTest::hkc(const Words& arguments) const { return run(command("hkc", arguments, {})); }

std::string JobTest::checkpoint(const Words& flags) {
  Words arguments{"checkpoint", pid()};
  arguments.insert(arguments.end(), flags.begin(), flags.end());
  const Outcome asked = hkc(arguments);
  if (asked.status != 0) fail(error("hkc checkpoint gave {}: {}", asked.status, asked.err));
  return asked.out.substr(0, asked.out.size() - 1);
}

std::string JobTest::checkpoint_and_exit() {
  std::string image = checkpoint({"--exit"});
  const Outcome outcome = child_->wait();
  EXPECT_EQ(outcome.status, 75) << outcome.out << outcome.err;
  return image;
}

std::string JobTest::contents(const std::string& name) const { return read_file(folder_ / name).value(); }

}  // namespace hkc::test
