#include "tests/direct/harness/holder.h"

namespace hkc::test {
namespace {

constexpr std::chrono::seconds kPatienceWithDisks{900};

}  // namespace

Holder::Holder(const Environment& env, TempDir::Place place, std::vector<std::string> launcher)
    : folder_(place), device_(device_environment()) {
  // hkc-restart must find a machine like this one.
  for (const auto& [name, value] : env) {
    if (name.starts_with("SOFTGPU_") && name != "SOFTGPU_FAIL") device_.emplace(name, value);
  }
  const Environment usual = {{"LD_PRELOAD", built("lib/libhkc.so")},
                             {"HKC_DIR", folder_.path()},
                             {"HKC_DATA_PATH", "direct"},
                             {"HKC_LOG", "debug"}};
  launcher.push_back(built("programs/direct_subject"));
  child_.emplace(Command{launcher, device_ + usual + env, folder_.path()});
  order("sync");
}

std::string Holder::ask(const std::string& command) {
  const std::string label = command.substr(0, command.find(' ')) + ": ";
  child_->write_input(command + "\n");
  return child_->await_out(label, kPatienceWithDisks).substr(label.size());
}

void Holder::order(const std::string& command) {
  if (const std::string answer = ask(command); answer != "ok") fail(error("{}: {}", command, answer));
}

Outcome Holder::request() {
  return run({{built("bin/hkc"), "checkpoint", std::to_string(child_->pid())}}, kPatienceWithDisks);
}

std::string Holder::checkpoint() {
  const Outcome asked = request();
  if (asked.status != 0) fail(error("{}", asked.err));
  return asked.out.substr(0, asked.out.find('\n'));
}

Outcome Holder::finish() {
  child_->close_input();
  return await_end();
}

Outcome Holder::await_end() {
  Outcome outcome = child_->wait();
  child_.reset();
  return outcome;
}

void Holder::restart(const std::string& image, const Environment& env, std::vector<std::string> launcher) {
  if (child_) finish();
  launcher.insert(launcher.end(), {built("bin/hkc-restart"), image});
  child_.emplace(Command{launcher, device_ + env, folder_.path()});
}

}  // namespace hkc::test
