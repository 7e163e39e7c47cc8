// Runs commands one after another as this process's children, and stands in for them.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <functional>
#include <set>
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
  // meanwhile. `on_other_end` hears of other children.
  int run(const std::function<void()>& become, const std::function<void(int)>& await_readable,
          const std::function<void(pid_t, int)>& on_other_end = {});
  // While it runs: acts as if this process had been sent the signal.
  void take_signal(int number);
  void kill_child() const;
  // From `await_readable`: has run() return soon, unless the job is ending by request already.
  void end_child() const;
  // A killed program's last image may still be on its way.
  void await_writers();
  // Ends whatever the children have left running.
  void end_descendants();
  // Without asking them first. The second is for `await_readable`, and returns whether there were any.
  void kill_descendants();
  bool kill_children() const;
  void pause(std::chrono::milliseconds time);

  // The last signal that has asked this process to end, or 0.
  int stop_signal();
  // The same without a look for new ones, which run() would then not pass on.
  int known_stop_signal() const { return stop_signal_; }

 private:
  pid_t reap(int& status);
  // Returns whether any child is left.
  bool reap_orphans();
  bool is_from_job(const siginfo_t& info) const;
  void note(int number);
  void pass_on(const siginfo_t& info, pid_t child) const;

  Settings settings_;
  bool launcher_;
  std::vector<pid_t> earlier_children_;  // As from `> >(tee log)`. They are no part of the job.
  sigset_t original_mask_{};
  sigset_t stopping_{};
  pid_t child_ = 0;
  bool is_running_ = false;
  std::set<pid_t> possible_senders_;  // Reaped while a signal was pending.
  int stop_signal_ = 0;
};

}  // namespace hkc::jobs
