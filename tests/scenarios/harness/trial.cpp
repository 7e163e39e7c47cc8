#include "tests/scenarios/harness/trial.h"

#include <csignal>
#include <thread>

#include "src/image/reader.h"

namespace hkc::test {
namespace {

constexpr std::string_view kSaved = "hkc: checkpoint saved: ";

// A GPU ignores softgpu's controls, so a rehearsal of the GPU kit does without them too.
Environment for_this_device(Environment env) {
  if (on_gpu()) std::erase_if(env, [](const auto& entry) { return entry.first.starts_with("SOFTGPU_"); });
  return env;
}

Environment holding_at(const Scenario& scenario, const std::vector<double>& moments) {
  if (on_gpu() || moments.empty()) return {};
  std::string holds;
  for (const double moment : moments) {
    holds += holds.empty() ? "" : ",+";
    holds += std::to_string(1 + static_cast<uint64_t>(moment * scenario.instructions()));
  }
  return {{"SOFTGPU_HOLD_AT", holds}};
}

}  // namespace

std::string forced_data_path() {
  const char* path = getenv("TEST_DATA_PATH");
  return path != nullptr ? path : "";
}

Trial::Trial(const std::vector<std::string>& argv, const Environment& env) {
  skip_unwanted_managed_memory(argv);
  Environment usual = {
      {"LD_PRELOAD", built("lib/libhkc.so")}, {"HKC_CACHE", "off"}, {"HKC_FAILED_TRIALS", "off"}};
  if (on_gpu()) usual.insert({{"HKC_SUSPEND_AT_EXIT", "1"}, {"HKC_TIMEOUT", "20s"}});
  Environment chosen = device_environment() + usual + for_this_device(env);
  if (!forced_data_path().empty()) chosen["HKC_DATA_PATH"] = forced_data_path();
  for (const auto& [name, value] : chosen) command_ += fmt::format("{}={} ", name, value);
  for (const std::string& word : argv) command_ += word + " ";
  child_.emplace(Command{argv, Environment{{"HKC_DIR", folder_.path()}} + chosen, folder_.path()});
}

Trial::Trial(const Scenario& scenario, const Environment& env, const std::vector<double>& moments)
    : Trial(scenario.argv(), holding_at(scenario, moments) + env) {
  for (const double moment : moments) delays_.push_back(moment * scenario.duration());
}

// Nothing is killed on a GPU. If the checkpoint is refused, the process ends with its input.
Trial::~Trial() {
  if (!on_gpu() || !child_) return;
  (void)attempt([&] {
    run({{built("bin/hkc"), "checkpoint", "--exit", std::to_string(child_->pid())}});
    finish();
  });
}

std::string Trial::next_line() {
  std::string line = child_->await_err("");
  holds_ += line.starts_with("softgpu: held at ");
  launched_ |= line == "launched";
  finished_ |= line == "finished";
  return line;
}

void Trial::reach_moment() {
  if (delays_.empty()) return;
  if (on_gpu()) {
    while (!launched_) next_line();
    std::this_thread::sleep_for(delays_.front());
  } else {
    while (holds_ == 0 && !finished_) next_line();
    holds_ = 0;
  }
  delays_.pop_front();
}

std::string Trial::request() {
  reach_moment();
  child_->signal(SIGUSR1);
  while (true) {
    std::string line = next_line();
    if (line.starts_with("hkc: checkpoint ")) return line;
  }
}

Checkpoint Trial::checkpoint() {
  const std::string answer = request();
  if (!answer.starts_with(kSaved)) fail(error("{}", answer));
  const std::string path = answer.substr(kSaved.size(), answer.rfind(".hkc") + 4 - kSaved.size());
  return {path, image::Reader::open(path)->manifest().device.launches};
}

Outcome Trial::finish() {
  child_->close_input();
  Outcome outcome = child_->wait();
  child_.reset();
  return outcome;
}

void Trial::restart(const std::string& image, const Environment& env) {
  child_.emplace(Command{
      {built("bin/hkc-restart"), image}, device_environment() + for_this_device(env), folder_.path()});
  holds_ = 0;
  if (delays_.empty()) return;
  // The next moment counts from when the program runs again; before that, a signal could end hkc-restart.
  child_->write_input("\n");
  while (next_line() != "alive") continue;
}

testing::AssertionResult as_undisturbed(const Scenario& scenario, const Outcome& outcome) {
  if (outcome.status == 0 && outcome.out == scenario.undisturbed().out) return testing::AssertionSuccess();
  return testing::AssertionFailure() << fmt::format(
             "status {}\nstdout:\n{}stderr:\n{}undisturbed stdout:\n{}", outcome.status, outcome.out,
             outcome.err, scenario.undisturbed().out);
}

}  // namespace hkc::test
