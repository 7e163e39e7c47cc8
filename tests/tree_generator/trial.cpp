#include "tests/tree_generator/trial.h"

#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <set>
#include <sstream>

#include "tests/tree_generator/descendants.h"

namespace hkc::test {
namespace {

constexpr std::chrono::seconds kLongestWait{40};

// A process that is held repeats its line very often.
std::string without_moments(const std::string& text) {
  std::istringstream lines(text);
  std::string kept;
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("at ")) kept += line + "\n";
  }
  return kept;
}

}  // namespace

std::string Trial::run() {
  const Status status = attempt([&] { compare_runs(); });
  const std::string processes = status ? "" : describe_descendants();
  kill_descendants(job_ ? job_->pid() : 0);
  if (status) return "";
  return fmt::format("{}\nevents:\n{}processes:\n{}journal:\n{}", without_moments(status.error().message()),
                     events_, processes, journal_in("disturbed"));
}

Command Trial::job_in(const std::string& name) const {
  mkdir((folder_ / name).c_str(), 0700);
  const std::string program = built("programs/random_tree");
  return {{program, std::to_string(seed_)}, {{"TREE_PROGRAM", program}}, folder_ / name};
}

std::string Trial::journal_in(const std::string& name) const {
  std::ifstream file(folder_ / name + "/journal");
  std::multiset<std::string> lines;
  for (std::string line; std::getline(file, line);) lines.insert(line);
  std::string text;
  for (const std::string& line : lines) text += "  " + line + "\n";
  return text;
}

void Trial::compare_runs() {
  const Outcome expected = test::run(job_in("undisturbed"), kLongestWait);
  if (expected.status != 0 || !expected.err.empty())
    fail(error("without hkc, the job ends with status {}\n{}", expected.status, expected.err));

  const std::string journal = journal_in("undisturbed");
  for (const int signal : {SIGUSR1, SIGTERM}) {
    if (journal.find(fmt::format("number {}", signal)) != std::string::npos) jobs_signal_ = signal;
  }

  std::set<unsigned> steps;
  for (const unsigned count = 2 + pick(2); steps.size() < count;)
    steps.insert(1 + pick(std::stoul(expected.out)));
  Command command = job_in("disturbed");
  command.env.insert({{"LD_PRELOAD", built("lib/libhkc.so")},
                      {"HKC_DIR", folder_ / "images"},
                      {"HKC_EXIT_SIGNAL", "TERM"},
                      {"HKC_INCREMENTAL", pick(4) == 0 ? "2" : "0"},
                      {"TREE_GATE", folder_ / "gate"}});
  for (const unsigned step : steps) command.env["TREE_MOMENTS"] += fmt::format("{} ", step);
  std::ofstream(folder_ / "gate").close();
  job_.emplace(command);
  for (unsigned moment = 0; moment < steps.size(); ++moment) {
    if (!disturb_at(moment)) return;
  }
  await(fmt::format("at {}", steps.size()));
  let_pass(steps.size());

  const Outcome outcome = job_->wait(kLongestWait);
  if (outcome.status != 0 || outcome.out != expected.out ||
      outcome.err.find("wrong: ") != std::string::npos) {
    fail(error("the job ends with status {} after these steps: {}, for {}\n{}", outcome.status, outcome.out,
               expected.out, outcome.err));
  }
  if (journal_in("disturbed") != journal) fail(error("the journal should be:\n{}", journal));
}

// False if the job has been ended with no image.
bool Trial::disturb_at(unsigned moment) {
  await(fmt::format("at {}", moment));
  note(fmt::format("at moment {}", moment));
  if (pick(3) == 0) let_pass(moment), pause();
  const bool exits = jobs_signal_ == 0 ? pick(4) == 0 : jobs_signal_ == SIGUSR1;
  if (has_image_ && pick(8) == 0) {
    note("a crash during a checkpoint");
    request(exits ? SIGTERM : SIGUSR1);
    pause();
    restart();
  } else if (exits) {
    note("a checkpoint before an exit");
    request(SIGTERM);
    const bool is_saved = await_checkpoint();
    if (!is_saved && !has_image_) return false;
    if (const Outcome outcome = is_saved ? job_->wait(kLongestWait) : Outcome{75}; outcome.status != 75)
      fail(error("the job exits with status {}\n{}", outcome.status, outcome.err));
    restart();
  } else {
    request(SIGUSR1);
    await_checkpoint();
    if (pick(2) == 0) let_pass(moment), pause();
    if (has_image_ && pick(5) != 0) restart();
  }
  let_pass(moment);
  return true;
}

std::string Trial::await(std::string_view start) {
  const auto deadline = std::chrono::steady_clock::now() + kLongestWait;
  while (std::chrono::steady_clock::now() < deadline) {
    std::string line = job_->await_err("", kLongestWait);
    if (line.starts_with("wrong: ")) fail(error("{}", line));
    if (!line.starts_with("at ")) note("  " + line);
    if (line.starts_with(start)) return line;
  }
  fail(error("gave up waiting for \"{}\"", start));
}

void Trial::let_pass(unsigned moment) const {
  if (truncate((folder_ / "gate").c_str(), moment + 1) != 0) fail(os_error("can't open the gate"));
}

void Trial::pause() { usleep(pick(1U << pick(14))); }

// As a user does, or as a scheduler that signals a whole group.
void Trial::request(int signal) {
  const bool to_group = pick(4) == 0;
  note(fmt::format("signal {}{}", signal, to_group ? " to the group" : ""));
  kill(to_group ? -job_->pid() : job_->pid(), signal);
}

bool Trial::await_checkpoint() {
  const std::string line = await("hkc: checkpoint ");
  if (line.find("no restart could give it again") != std::string::npos) return ++counts_.refusals, false;
  if (!line.starts_with("hkc: checkpoint saved")) fail(error("{}", line));
  ++counts_.checkpoints;
  return has_image_ = true;
}

void Trial::restart() {
  note("a kill and a restart");
  kill_descendants(job_->pid());
  job_.emplace(Command{{built("bin/hkc-restart"), folder_ / "images"}});
  ++counts_.restarts;
}

}  // namespace hkc::test
