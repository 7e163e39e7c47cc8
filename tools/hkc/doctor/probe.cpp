#include "tools/hkc/doctor/probe.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>

#include "src/base/directory.h"
#include "src/base/log.h"
#include "src/base/process/launcher.h"
#include "src/base/settings/settings.h"
#include "src/base/settings/values.h"
#include "tools/hkc/doctor/hang.h"

namespace hkc::doctor {
namespace {

using Clock = std::chrono::steady_clock;

std::pair<Fd, Fd> make_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail(os_error("can't create a pipe"));
  return {Fd(ends[0]), Fd(ends[1])};
}

void set_environment(const Lab& lab) {
  for (const std::string& entry : setting_variables()) unsetenv(entry.substr(0, entry.find('=')).c_str());
  unsetenv("LD_PRELOAD");
  // Under `srun hkc doctor`, the test programs are no ranks.
  forget_launcher();
  setenv("HKC_CONFIG", "/dev/null", 1);
  setenv("HKC_DIR", lab.folder.c_str(), 1);
  setenv("HKC_KEEP", "1", 1);
  setenv("HKC_CACHE", "off", 1);
  setenv("HKC_FAILED_TRIALS", "off", 1);
  setenv("HKC_SUSPEND_AT_EXIT", "1", 1);
  // So that a checkpoint that can't stop a kernel gives its own reason first.
  setenv("HKC_TIMEOUT", fmt::format("{}ms", (lab.patience.count() + 1) / 2).c_str(), 1);
}

// The user's shell may have left some open, which a checkpoint would refuse.
void close_other_descriptors() {
  const Result<Words> open = list_directory("/proc/self/fd");
  for (const std::string& name : open ? *open : Words()) {
    if (const int fd = static_cast<int>(parse_count(name).value_or(0)); fd > STDERR_FILENO) close(fd);
  }
}

[[noreturn]] void become(const Lab& lab, Words words, int input, int output) {
  setsid();
  signal(SIGPIPE, SIG_IGN);  // Or one that outlives doctor would die of its next line.
  dup2(input, STDIN_FILENO);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  close_other_descriptors();
  set_environment(lab);
  std::vector<char*> argv(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
  if (chdir(lab.folder.c_str()) == 0) execv(argv[0], argv.data());
  log_error("{}", os_error("can't run {}", words[0]).message());
  _exit(kExitFailure);
}

}  // namespace

Process::Process(Lab& lab, const std::string& program, Words arguments) : lab_(lab), name_(program) {
  if (lab.hang) fail(*lab.hang);
  arguments.insert(arguments.begin(), install_prefix() + "/" + program);
  auto [their_input, input] = make_pipe();
  auto [pipe, their_output] = make_pipe();
  pid_ = fork();
  if (pid_ < 0) fail(os_error("can't start {}", name_));
  if (pid_ == 0) become(lab, std::move(arguments), their_input.get(), their_output.get());
  input_ = std::move(input);
  pipe_ = std::move(pipe);
  lab.processes.push_back(this);
}

Process::~Process() {
  input_.reset();
  static_cast<void>(attempt([this] { wait(); }));
  std::erase(lab_.processes, this);
}

// False if there was nothing to read, not even the end.
bool Process::read_within(std::chrono::milliseconds time) {
  pollfd readable{pipe_.get(), POLLIN, 0};
  if (!pipe_ || poll(&readable, 1, static_cast<int>(time.count())) <= 0) return false;
  std::array<char, 65536> buffer{};
  const ssize_t got = read(pipe_.get(), buffer.data(), buffer.size());
  if (got <= 0) {
    pipe_.reset();
    return true;
  }
  output_.append(buffer.data(), got);
  lab_.log.append(buffer.data(), got);
  return true;
}

// False at the end of the output.
bool Process::read_more(Clock::time_point deadline) {
  while (pipe_) {
    if (lab_.hang) fail(*lab_.hang);
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    if (left.count() <= 0) report_hang();
    if (read_within(std::min(left, std::chrono::milliseconds(1000)))) break;
  }
  return static_cast<bool>(pipe_);
}

// The one that is stuck may be another than this, which may only be waiting for it.
void Process::report_hang() {
  std::vector<StuckProcess> stuck;
  for (Process* process : lab_.processes) {
    if (process->ended()) continue;
    process->read_within({});
    stuck.push_back({process->pid_, process->output_});
  }
  lab_.hang = describe_hang(stuck, lab_.patience, lab_.folder);
  fail(*lab_.hang);
}

std::string Process::ask(const std::string& line) {
  // If it has ended, answer() says how.
  static_cast<void>(write_all(input_.get(), line + "\n"));
  return answer();
}

std::string Process::answer() {
  constexpr std::string_view kOk = "probe: ok ";
  constexpr std::string_view kFailed = "probe: failed ";
  constexpr std::string_view kWrong = "probe: wrong ";
  for (const Clock::time_point deadline = Clock::now() + lab_.patience;;) {
    const size_t end = output_.find('\n', seen_);
    if (end == std::string::npos) {
      if (read_more(deadline)) continue;
      const int status = wait();
      fail(error("the test program ended with status {}: {}", status, last_words()));
    }
    const std::string line = output_.substr(seen_, end - seen_);
    seen_ = end + 1;
    if (line.starts_with(kOk)) return line.substr(kOk.size());
    if (line.starts_with(kFailed)) fail(Error{line.substr(kFailed.size())});
    if (line.starts_with(kWrong)) throw WrongResult{Error{line.substr(kWrong.size())}};
  }
}

int Process::wait() {
  if (status_) return *status_;
  for (const Clock::time_point deadline = Clock::now() + lab_.patience; read_more(deadline);) {
  }
  int status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0)) < 0) fail(os_error("can't wait for {}", name_));
  status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return *status_;
}

std::string Process::last_words() const {
  constexpr std::string_view kPrefix = "hkc: ";
  std::string_view line = trim(output_);
  line.remove_prefix(line.rfind('\n') + 1);
  if (line.starts_with(kPrefix)) line.remove_prefix(kPrefix.size());
  return line.empty() ? "it printed nothing" : std::string(line);
}

Words under_hkc(const std::string& name, Words flags) {
  flags.insert(flags.begin(), "run");
  flags.insert(flags.end(), {"--", install_prefix() + "/libexec/hkc/" + name});
  return flags;
}

Subject::Subject(Lab& lab, Words flags) : lab_(lab) {
  process_.emplace(lab, "bin/hkc", under_hkc("hkc-probe", std::move(flags)));
}

std::string Subject::request(Words arguments) {
  arguments.push_back(std::to_string(process_->pid()));
  Process asker(lab_, "bin/hkc", std::move(arguments));
  if (asker.wait() != 0) fail(Error{asker.last_words()});
  return asker.last_words();
}

std::string Subject::checkpoint() { return request({"checkpoint"}); }

std::string Subject::checkpoint_and_exit() {
  std::string image = request({"checkpoint", "--exit"});
  if (const int status = process_->wait(); status != kExitCheckpointed)
    fail(error("after its checkpoint the test program ended with status {}", status));
  return image;
}

void Subject::restart(const std::string& image) { process_.emplace(lab_, "bin/hkc-restart", Words{image}); }

}  // namespace hkc::doctor
