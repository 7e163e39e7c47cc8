#include "tests/control/subject.h"

#include <algorithm>
#include <climits>
#include <csignal>
#include <sstream>

#include "src/base/directory.h"

namespace hkc::test {

Outcome hkc(Words arguments, const Environment& env, const std::string& cwd) {
  arguments.insert(arguments.begin(), built("bin/hkc"));
  return run({arguments, env, cwd});
}

size_t count_lines(const std::string& text, std::string_view containing) {
  std::istringstream lines(text);
  size_t count = 0;
  for (std::string line; std::getline(lines, line);)
    count += line.find(containing) != std::string::npos ? 1 : 0;
  return count;
}

void SubjectTest::start(Environment env, Words before) {
  env.insert({{"LD_PRELOAD", built("lib/libhkc.so")}, {"LD_LIBRARY_PATH", built("lib/softgpu")}});
  before.push_back(built("programs/control_subject"));
  child_.emplace(Command{before, env, folder_.path()});
  ask("pid");
}

void SubjectTest::restart(const std::string& image, const Environment& env) {
  child_.emplace(Command{{built("bin/hkc-restart"), image}, env});
  ask("pid");
}

long SubjectTest::ask(const std::string& command) {
  child_->write_input(command + "\n");
  return std::stol(child_->await_out(command + ": ").substr(command.size() + 2));
}

long SubjectTest::settled(const std::string& measure) {
  long least = LONG_MAX;
  for (int i = 0; i < 3; ++i) {
    hkc({"status", pid()});
    least = std::min(least, ask(measure));
  }
  return least;
}

Outcome SubjectTest::finish() {
  child_->close_input();
  return child_->wait();
}

std::string SubjectTest::checkpoint() {
  const Outcome asked = hkc({"checkpoint", pid()});
  if (asked.status != 0) fail(error("hkc checkpoint gave {}: {}", asked.status, asked.err));
  return asked.out.substr(0, asked.out.size() - 1);
}

void SubjectTest::begin_checkpoint() {
  child_->write_input("await-writer\n");
  child_->await_out("waiting");
  child_->signal(SIGUSR1);
  child_->await_out("await-writer: ");
}

std::string SubjectTest::await_saved() {
  constexpr std::string_view kSaved = "hkc: checkpoint saved: ";
  const std::string line = child_->await_err("hkc: checkpoint ");
  if (!line.starts_with(kSaved)) fail(error("not saved: {}", line));
  return line.substr(kSaved.size(), line.rfind(" (") - kSaved.size());
}

std::vector<unsigned> SubjectTest::images(const std::string& folder) const {
  const Result<Words> names = list_directory(folder.empty() ? folder_ / "hkc-images" : folder);
  std::vector<unsigned> numbers;
  for (const std::string& name : names ? *names : Words()) {
    if (name.ends_with(".alive") || name.ends_with(".history")) continue;
    numbers.push_back(name.ends_with(".hkc") ? std::stoul(name.substr(name.rfind('-') + 1)) : 0);
  }
  std::ranges::sort(numbers);
  return numbers;
}

}  // namespace hkc::test
