#include "tests/support/child.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>

#include "tests/support/seccomp.h"

namespace hkc::test {
namespace {

using Clock = std::chrono::steady_clock;

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) fail(os_error("can't create a pipe"));
    reader.reset(ends[0]);
    writer.reset(ends[1]);
  }
  Fd reader;
  Fd writer;
};

std::vector<std::string> environment_for(const Environment& added) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    const std::string name = text.substr(0, text.find('='));
    const bool ours = name.starts_with("HKC_") || name.starts_with("SOFTGPU_") || name == "LD_PRELOAD";
    if (!ours && !added.contains(name)) entries.push_back(text);
  }
  for (const auto& [name, value] : added) entries.push_back(name + "=" + value);
  return entries;
}

bool is_switched_on(const char* variable) {
  const char* value = getenv(variable);
  return value != nullptr && value == std::string_view("1");
}

std::vector<char*> null_terminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (size_t i = 0; i < strings.size(); ++i) pointers[i] = strings[i].data();
  return pointers;
}

}  // namespace

bool namespaces_forbidden() { return is_switched_on("TEST_NO_NAMESPACES"); }

bool on_gpu() { return is_switched_on("TEST_GPU"); }

Child::Child(const Command& command) : name_(command.argv.at(0)) {
  std::vector<std::string> arguments = command.argv;
  std::vector<std::string> environment = environment_for(command.env);
  const std::vector<char*> argv = null_terminated(arguments);
  const std::vector<char*> envp = null_terminated(environment);
  Pipe in;
  Pipe out;
  Pipe err;
  const bool confined = namespaces_forbidden();
  const bool spared = on_gpu();
  pid_ = fork();
  if (pid_ < 0) fail(os_error("can't start {}", name_));
  if (pid_ == 0) {
    setpgid(0, 0);
    if (spared) {
      ::signal(SIGPIPE, SIG_IGN);
    } else {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
    }
    if (confined) forbid_namespaces();
    dup2(in.reader.get(), STDIN_FILENO);
    dup2(out.writer.get(), STDOUT_FILENO);
    dup2(err.writer.get(), STDERR_FILENO);
    // Test runners leave descriptors open, which would be strangers to the app.
    for (int fd = STDERR_FILENO + 1; fd < 256; ++fd) close(fd);
    if (command.cwd.empty() || chdir(command.cwd.c_str()) == 0) execvpe(argv[0], argv.data(), envp.data());
    _exit(127);
  }
  setpgid(pid_, pid_);
  input_ = std::move(in.writer);
  out_.pipe = std::move(out.reader);
  err_.pipe = std::move(err.reader);
}

Child::~Child() {
  if (reaped_ || on_gpu()) return;
  kill(-pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Child::signal(int number) const {
  if (!reaped_) kill(pid_, number);
}

void Child::write_input(std::string_view text) const { write_all(input_.get(), text).value(); }

std::string Child::await_out(std::string_view text, std::chrono::seconds patience) {
  return await(out_, text, patience);
}

std::string Child::await_err(std::string_view text, std::chrono::seconds patience) {
  return await(err_, text, patience);
}

std::string Child::await(Output& output, std::string_view text, std::chrono::seconds patience) {
  const Clock::time_point deadline = Clock::now() + patience;
  while (true) {
    const size_t end = output.text.find('\n', output.seen);
    if (end != std::string::npos) {
      std::string line = output.text.substr(output.seen, end - output.seen);
      output.seen = end + 1;
      if (line.find(text) != std::string::npos) return line;
    } else if (output.pipe) {
      read_some(deadline, text);
    } else {
      const int status = wait(patience).status;
      fail(error("{} ended with status {} without printing \"{}\"\n{}", name_, status, text, transcript()));
    }
  }
}

void Child::read_some(Clock::time_point deadline, std::string_view waiting_for) {
  std::array<pollfd, 2> watched{{{out_.pipe.get(), POLLIN, 0}, {err_.pipe.get(), POLLIN, 0}}};
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
  if (left <= 0 || poll(watched.data(), watched.size(), static_cast<int>(left)) == 0) {
    fail(error("gave up waiting for \"{}\" from {}\n{}", waiting_for, name_, transcript()));
  }
  for (size_t i = 0; i < watched.size(); ++i) {
    if (watched[i].revents == 0) continue;
    Output& output = i == 0 ? out_ : err_;
    std::array<char, 65536> buffer;
    const ssize_t got = read(output.pipe.get(), buffer.data(), buffer.size());
    if (got > 0) output.text.append(buffer.data(), got);
    if (got == 0) output.pipe.reset();
  }
}

std::string Child::transcript() const { return fmt::format("stdout:\n{}stderr:\n{}", out_.text, err_.text); }

Outcome Child::wait(std::chrono::seconds patience) {
  const Clock::time_point deadline = Clock::now() + patience;
  while (out_.pipe || err_.pipe) read_some(deadline, "the end");
  int status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0)) < 0) fail(os_error("can't wait for {}", name_));
  reaped_ = true;
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), out_.text, err_.text};
}

Outcome run(const Command& command, std::chrono::seconds patience) {
  Child child(command);
  child.close_input();
  return child.wait(patience);
}

}  // namespace hkc::test
