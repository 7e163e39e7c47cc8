// Runs commands one after another as this process's children, and stands in for them.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <functional>
#include <vector>

#include "src/base/settings/settings.h"

namespace hkc::jobs {

// At most one in a process. It blocks all signals from then on, and takes them when it waits.
class Parent {
 public:
  // With `launcher`, the children are mpirun or the like.
  Parent(Settings settings, bool launcher);

  // Calls `become` in a child, which dies if this process does. Passes signals on until the child has ended,
  // and returns its status as waitpid() gives it. `await_readable` waits for a descriptor, and may work
  // meanwhile.
  int run(const std::function<void()>& become, const std::function<void(int)>& await_readable);
  // From `await_readable`: has run() return soon, unless the job is ending by request already.
  void end_child() const;
  // A killed program's last image may still be on its way.
  void await_writers();
  // Ends whatever the children have left running.
  void end_descendants();
  // Without asking them first. The second is for `await_readable`, and returns whether there were any.
  void kill_descendants() const;
  bool kill_children() const;
  void pause(std::chrono::milliseconds time);

  // The last signal that has asked this process to end, or 0.
  int stop_signal();

 private:
  bool is_from_job(const siginfo_t& info) const;
  void note(int number);
  void pass_on(const siginfo_t& info, pid_t child) const;

  Settings settings_;
  bool launcher_;
  std::vector<pid_t> earlier_children_;  // As from `> >(tee log)`. They are no part of the job.
  sigset_t original_mask_{};
  sigset_t stopping_{};
  pid_t child_ = 0;
  int stop_signal_ = 0;
};

}  // namespace hkc::jobs
