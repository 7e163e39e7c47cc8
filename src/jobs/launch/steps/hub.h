// The part of `hkc run --resume` that runs a job script's steps; see src/jobs/steps/protocol.h. It has no
// thread: its owner polls for it, and tells it of children that have ended.
#pragma once

#include <functional>
#include <set>

#include "src/jobs/launch/parent.h"
#include "src/jobs/launch/steps/round.h"

namespace hkc::jobs::steps {

class Hub {
 public:
  Hub(const Settings& settings, Spares& spares, Parent& parent);

  // Before a start is chosen: deletes the script's images whose steps never finished theirs.
  void tidy() const;
  // Before each start, and in its child.
  void begin();
  void enter_child() const;

  void add_awaited(std::vector<pollfd>& awaited) const;
  void pump();
  void note_end_of(pid_t child, int status);

  // Whether a task has died since the last call. The DeathLog has it.
  bool take_news_of_death() { return std::exchange(has_news_of_death_, false); }
  // For these two, the hub has kept a step's status from the script and killed it, since no later step may
  // run.
  const std::string& replaced_hosts() const { return replaced_hosts_; }
  bool has_cut_stop_short() const { return has_cut_stop_short_; }

  // After the script has ended with this status. It waits for steps that are exiting by a checkpoint, and for
  // those that a script with status 0 has left running. It ends all others.
  void wind_down(int wait_status);
  // If any step has used its nodes' storage: execs `hkc clean` behind the last such launcher.
  const std::function<void()>& node_cleaner() const { return node_cleaner_; }

 private:
  struct Visitor {
    Connection connection;
    pid_t pid = 0;
  };
  // A launcher that runs in the script, as it would without hkc.
  struct Declined {
    pid_t pid = 0;
    uint64_t start_ticks = 0;
    Error why;
  };

  void meet_visitors();
  void take_request(Visitor& visitor, Request request);
  void note_declined(const Request& request, pid_t pid, const Error& why);
  void open_round(Visitor& visitor, Hello hello);
  Steps restart_steps(const Restart& restart);
  void close_round();
  void attend_to_waiting_tasks(Step& step);
  void settle(Step& step);
  void settle_failed_launch(Step& step);
  void sweep();
  bool is_stopping() const;

  const Settings& settings_;
  Parent& parent_;
  Surroundings surroundings_;
  std::string name_;
  Fd listener_;
  std::list<Visitor> visitors_;
  Steps steps_;
  Steps cancelled_;  // Until the next start, or what is left of the script would go on to its next command.
  std::vector<Declined> declined_;
  std::optional<Round> round_;

  bool may_have_images_ = false;  // Of steps that have ended.
  Words gone_runs_;
  std::function<void()> node_cleaner_;
  bool has_news_of_death_ = false;
  std::string replaced_hosts_;
  bool has_cut_stop_short_ = false;
};

}  // namespace hkc::jobs::steps
