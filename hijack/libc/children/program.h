// The program that a child is about to run: where it is, and whether libhkc will see what it does.
// It uses no heap, since this may be a vfork child.
#pragma once

#include <span>

#include "hijack/libc/children/environment.h"
#include "src/history/moves/moves.h"
#include "src/sys/text.h"

namespace hkc::hijack {

class Program {
 public:
  // A `name` with no slash is looked for in PATH, if `search` says so. `directory` is where the child starts,
  // if that is not here.
  Program(const char* name, bool search, List arguments, List environment, const char* directory = nullptr);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  // If not, the call is going to fail.
  bool exists() const { return exists_; }
  bool is_seen() const { return is_seen_; }
  bool needs_preload() const { return needs_preload_; }

  // What to run. The kernel would not find a script's interpreter if that has moved, so then it is run
  // directly, with more arguments. So is hkc-step, for a job script's mpirun or srun. Those take
  // kExtraArguments more words of `room` than `given` has.
  const char* path() const { return runs_interpreter_ ? interpreter_.data() : path_; }
  List arguments(List given, std::span<char*> room) const;
  static constexpr size_t kExtraArguments = 4;

 private:
  void find(const char* name);
  void replace_launcher(List environment);
  void examine(const char* path, List environment, int depth);
  // Returns the interpreter.
  sys::FixedText<PATH_MAX> read_first_line(std::string_view head, bool is_outermost);

  const char* path_;
  history::PathBuffer found_;
  history::PathBuffer interpreter_;
  std::array<char, 256> interpreters_argument_{};
  bool runs_interpreter_ = false;
  bool exists_ = false;
  bool is_binary_ = false;
  bool is_seen_ = false;
  bool needs_preload_ = false;
};

}  // namespace hkc::hijack
