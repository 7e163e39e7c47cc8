#include "tests/history/trial.h"

#include <algorithm>
#include <csignal>
#include <thread>

#include "src/base/directory.h"

namespace hkc::test {
namespace {

using namespace std::chrono_literals;

constexpr unsigned kSteps = 64;
constexpr int kKilled = 128 + SIGKILL;

// hkc refuses these by the file's name (docs/reference/files.md). Any other refusal is a fault.
bool is_known_limit(const std::string& text) {
  return std::ranges::any_of(std::array{"it was written through a name that had been deleted",
                                        "which now has a name in another folder"},
                             [&](const char* words) { return text.find(words) != std::string::npos; });
}

}  // namespace

Trial::Trial(uint64_t seed, uint64_t steps, Counts& counts)
    : seed_(seed), steps_(steps), counts_(counts), random_(seed) {}

std::string Trial::run() {
  for (const char* name : {"expected", "job"}) plant_tree(folder_ / name);
  const Outcome undisturbed = test::run({program(), {}, folder_ / "expected"});
  other_.emplace(folder_ / "job");
  const Result<std::string> faults = attempt([&] {
    if (undisturbed.status != 0) fail(error("the undisturbed run ended with status {}", undisturbed.status));
    disturb();
    const std::string harm = other_->withdraw();
    return harm + compare_trees(describe_tree(folder_ / "expected"), describe_tree(folder_ / "job"));
  });
  if (faults && faults->empty()) return "";
  if (!faults && is_known_limit(faults.error().what + events_) && other_->withdraw().empty()) {
    ++counts_.refused;
    return "";
  }
  return fmt::format("{}\nThe events:\n{}\nThe changes:\n{}", faults ? *faults : faults.error().what, events_,
                     undisturbed.out);
}

Trial::Words Trial::program() const {
  return {built("programs/random_changes"), std::to_string(seed_), std::to_string(steps_)};
}

// Oldest first.
Trial::Words Trial::images() const {
  Words names = list_directory(folder_ / "images").value();
  std::erase_if(names, [](const std::string& name) { return !name.ends_with(".hkc"); });
  std::ranges::sort(names);
  return names;
}

void Trial::disturb() {
  env_ = {{"HKC_DIR", folder_ / "images"}, {"HKC_KEEP", std::to_string(pick(4))}, {"HKC_COMPRESS", "off"}};
  Words command = program();
  if (pick(6) == 0) {
    command.insert(command.begin(), {built("bin/hkc"), "run", "--resume", "--"});
    resume_ = command;
  }
  note(fmt::format("start with HKC_KEEP={}{}", env_["HKC_KEEP"], resume_.empty() ? "" : " and --resume"));
  start(command, resume_.empty() ? Environment{{"LD_PRELOAD", built("lib/libhkc.so")}} : Environment{});
  go_on(true);
  if (resume_.empty() || pick(2) == 0) checkpoint();
  for (unsigned lives = pick(4) == 0 ? 2 : 1; lives > 0; --lives) {
    for (unsigned left = pick(2 + pick(2)); left > 0; --left) {
      go_on(pick(2) == 0);
      checkpoint();
    }
    const bool exact = pick(2) == 0;
    go_on(exact);
    if (!exact && pick(3) == 0) {
      note("ask for a checkpoint");
      job_->signal(SIGUSR1);
      pause(8ms);
    }
    kill_all();
    restart();
  }
  finish();
  if (images().empty() || pick(16) != 0) return;
  resume_.clear();
  restart();
  finish();
}

void Trial::start(Words command, Environment env) {
  env.insert(env_.begin(), env_.end());
  job_.emplace(Command{std::move(command), env, folder_ / "job"});
}

// Unless it waits, the next event comes in the middle of some change.
void Trial::go_on(bool wait) {
  target_ = std::min(kSteps, target_ + 1 + pick(24));
  note(fmt::format("{} step {}", wait ? "run to" : "set off for", target_));
  job_->write_input(std::to_string(target_));
  job_->await_out("heard");
  write_beside();
  if (!wait) return pause(1ms);
  job_->await_out("reached");
  write_beside();
}

void Trial::pause(std::chrono::microseconds longest) {
  std::this_thread::sleep_for(1us * pick(longest.count()));
}

void Trial::write_beside() {
  if (pick(2) == 0) note("  the second writer writes " + other_->write(random_));
}

void Trial::checkpoint() {
  job_->signal(SIGUSR1);
  const std::string answer = job_->await_err("hkc: checkpoint ");
  note(answer);
  if (answer.find("checkpoint saved") == std::string::npos) fail(error("a checkpoint was refused"));
  ++counts_.checkpoints;
}

void Trial::kill_all() {
  kill(-job_->pid(), SIGKILL);
  const Outcome outcome = job_->wait();
  const std::string last = outcome.out.substr(outcome.out.rfind('\n', outcome.out.size() - 2) + 1);
  note(fmt::format("kill, after it printed: {}{}", last, outcome.err));
  if (outcome.status != kKilled) fail(error("it ended with status {}", outcome.status));
  ++counts_.kills;
  write_beside();
}

// Each try may take another image. All but the last are killed.
void Trial::restart() {
  is_half_undone_ = false;
  for (;;) {
    const Words kept = images();
    const size_t chosen = pick(std::max<size_t>(kept.size(), 1));
    const bool resumes = kept.empty() || (!resume_.empty() && pick(2) == 0);
    const Words command =
        resumes ? resume_ : Words{built("bin/hkc-restart"), folder_ / ("images/" + kept[chosen])};
    note(resumes ? "resume" : "restart from " + kept[chosen]);
    counts_.fresh_starts += kept.empty() ? 1 : 0;
    counts_.older_images += !resumes && chosen + 1 < kept.size() ? 1 : 0;
    if (survives(command)) break;
  }
  target_ = pick(target_ + 1);
}

bool Trial::survives(const Words& restart) {
  const unsigned fate = pick(10);
  if (fate < 2) return survives_fault(restart, fate == 0 && pick(2) == 0);
  start(restart);
  if (fate > 2) return true;
  pause(12ms);
  kill_all();
  ++counts_.kills_in_restart;
  is_half_undone_ = true;
  return false;
}

// An undo with few steps never reaches the fault. After an error, the files must be as the restart found
// them.
bool Trial::survives_fault(const Words& restart, bool is_error) {
  const std::string point = pick(8) == 0 ? "undo-end" : fmt::format("undo-step-{}", 1 + pick(1 + pick(24)));
  const std::string fault = point + (is_error ? ":error" : ":kill");
  note("  with HKC_FAULT=" + fault);
  const Tree before = describe_tree(folder_ / "job");
  start(restart, {{"HKC_FAULT", fault}});
  job_->write_input("0");
  const Status ran = attempt([&] { job_->await_out("heard"); });
  if (ran) return job_->await_out("reached"), true;
  const std::string& why = ran.error().what;
  if (fault.ends_with(":kill")) {
    if (why.find("status 137") == std::string::npos) fail(ran.error());
    ++counts_.kills, ++counts_.kills_in_undo;
    is_half_undone_ = true;
    return false;
  }
  if (why.find(point) == std::string::npos) fail(ran.error());
  const std::string changes = compare_trees(before, describe_tree(folder_ / "job"));
  if (!changes.empty() && !is_half_undone_)
    fail(error("a restart that failed has changed files:\n{}", changes));
  return false;
}

void Trial::finish() {
  note("run to the end");
  job_->close_input();
  const Outcome outcome = job_->wait();
  note(outcome.err);
  if (outcome.status != 0) fail(error("it ended with status {}", outcome.status));
}

}  // namespace hkc::test
