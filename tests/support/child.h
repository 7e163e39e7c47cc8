// A process that a test starts, talks to and ends.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "src/base/file.h"

namespace hkc::test {

using Environment = std::map<std::string, std::string>;

struct Command {
  std::vector<std::string> argv;
  Environment env;  // On top of the test's own, less its HKC_*, SOFTGPU_* and LD_PRELOAD.
  std::string cwd;  // Empty: the test's.
};

struct Outcome {
  int status = 0;  // As a shell gives it: 128 + n for signal n.
  std::string out;
  std::string err;
};

inline constexpr std::chrono::seconds kPatience{120};

// Whether TEST_NO_NAMESPACES=1 makes every Child run as under Docker's default profile.
bool namespaces_forbidden();

// Whether TEST_GPU=1 has the tests use the machine's own driver.
bool on_gpu();

// Leads a process group of its own, which the destructor kills. On a GPU nothing is killed, since that can
// hang the machine; the process only sees its input end. Waits that run out of time fail().
class Child {
 public:
  explicit Child(const Command& command);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  pid_t pid() const { return pid_; }
  void signal(int number) const;
  void write_input(std::string_view text) const;
  void close_input() { input_.reset(); }

  // The next whole line that contains `text`; each line is looked at once. Fails at the end of the output.
  std::string await_out(std::string_view text, std::chrono::seconds patience = kPatience);
  std::string await_err(std::string_view text, std::chrono::seconds patience = kPatience);

  // Waits for the end of the process and of its output, and returns all of that output.
  Outcome wait(std::chrono::seconds patience = kPatience);

 private:
  struct Output {
    Fd pipe;
    std::string text;
    size_t seen = 0;
  };

  std::string await(Output& output, std::string_view text, std::chrono::seconds patience);
  void read_some(std::chrono::steady_clock::time_point deadline, std::string_view waiting_for);
  std::string transcript() const;

  std::string name_;
  pid_t pid_ = -1;
  bool reaped_ = false;
  Fd input_;
  Output out_;
  Output err_;
};

// Runs `command` to its end, with empty input.
Outcome run(const Command& command, std::chrono::seconds patience = kPatience);

}  // namespace hkc::test
