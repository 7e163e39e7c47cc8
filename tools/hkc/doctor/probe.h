// The throwaway processes that `hkc doctor` experiments on. Each call fail()s with what went wrong.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "src/base/file.h"

namespace hkc::doctor {

using Words = std::vector<std::string>;

class Process;

struct Lab {
  std::string folder;  // Its processes' images go here.
  // How long a process may take over one answer, or over ending.
  std::chrono::milliseconds patience{};
  bool softgpu = false;  // The driver is softgpu.
  std::string log;       // All that they have printed.
  std::vector<Process*> processes;
  // Set once one has run out of patience. Nothing is waited for, or started, after that.
  std::optional<Error> hang;
};

// Thrown if a kernel's results are wrong, or it faults.
struct WrongResult {
  Error why;
};

// A process with none of the user's HKC_* settings, in a session of its own, so that Ctrl-C does not reach
// it.
class Process {
 public:
  // `program` is relative to the install prefix.
  Process(Lab& lab, const std::string& program, Words arguments = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  // Ends its input, and waits. None is ever killed, since that could hang the machine.
  ~Process();

  pid_t pid() const { return pid_; }
  bool ended() const { return status_.has_value(); }
  const std::string& output() const { return output_; }

  // What a probe answers to `line`, or unasked.
  std::string ask(const std::string& line);
  std::string answer();
  // The exit status, as a shell gives it.
  int wait();
  // Its last line.
  std::string last_words() const;

 private:
  bool read_more(std::chrono::steady_clock::time_point deadline);
  bool read_within(std::chrono::milliseconds time);
  [[noreturn]] void report_hang();

  Lab& lab_;
  std::string name_;
  pid_t pid_ = -1;
  Fd input_;
  Fd pipe_;
  std::string output_;
  size_t seen_ = 0;
  std::optional<int> status_;
};

// hkc-probe under hkc.
class Subject {
 public:
  // `flags` are those of `hkc run`.
  Subject(Lab& lab, Words flags);

  std::string ask(const std::string& line) { return process_->ask(line); }
  const std::string& output() const { return process_->output(); }
  bool ended() const { return process_->ended(); }
  // These return the image's path.
  std::string checkpoint();
  std::string checkpoint_and_exit();
  void restart(const std::string& image);

 private:
  std::string request(Words arguments);

  Lab& lab_;
  std::optional<Process> process_;
};

// The arguments of `hkc` that run libexec/hkc/NAME under the library.
Words under_hkc(const std::string& name, Words flags);

}  // namespace hkc::doctor
