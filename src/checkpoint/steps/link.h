// This process as the root of a job script whose steps are saved with it, or as a task of such a step. For
// each checkpoint it calls the hub (src/jobs/steps/protocol.h). In any other process, none of this does
// anything.
#pragma once

#include <optional>
#include <string>
#include <utility>

#include "src/checkpoint/run.h"
#include "src/group/steps/script_group.h"
#include "src/jobs/steps/protocol.h"

namespace hkc::checkpoint {

// Only for the checkpoint thread.
class StepLink final : public Participant {
 public:
  // `first`: this is the process that the user started, and its main has not begun.
  explicit StepLink(bool first);
  void restarted(const host::Restarted& restart);

  bool is_task() const { return is_task_ && !socket_name_.empty(); }
  // A task's interval and its lines about checkpoints are its script's.
  bool leaves_to_script() const { return is_task() || is_below_task_; }

  // The hub wants this task in a round.
  void note_summons() { is_summoned_ = true; }
  bool is_summoned() const { return is_summoned_; }
  // Adds the summons to what this process wants by itself.
  void add_summons(std::optional<Request>& request);

  // A script's image goes to HKC_DIR where the levels are meant for its steps.
  void choose_levels(bool has_steps = false) const;

  // Calls the hub, and returns the group to vote in. A task's request becomes that of the script. `waiter`
  // gets the time meanwhile. Call close() after it, whatever the result.
  Result<group::Group*> open(Run& run, Request& request, group::Group& own, group::Waiter& waiter);
  // Tells the hub of a refusal, and returns the one to report.
  Error explain(const Error& own);
  void close();

  bool is_in_round() const { return group_.has_value(); }
  // Of the last round.
  bool obstacle_may_pass() const { return may_pass_; }
  bool job_is_stopping() const { return job_is_stopping_; }

  std::vector<Error> blockers() const override;
  // The script waits here until its tasks have stopped, and adds them to its manifest.
  void quiesce(Draft& draft) override;
  void detach(Draft&) override {}
  void attach(Draft&) override {}
  void resume(Draft&) override;

 private:
  jobs::steps::Terms hear_terms(group::Waiter& waiter) const;

  const bool is_task_;
  const bool is_below_task_;
  std::string socket_name_;
  bool is_summoned_ = false;
  bool is_wanted_ = false;
  // With no steps. Later restarts need it, even after one that had no hub.
  std::optional<jobs::steps::Record> record_;

  host::files::OwnFd socket_;
  std::optional<group::ScriptGroup> group_;
  bool may_pass_ = false;
  bool job_is_stopping_ = false;
};

}  // namespace hkc::checkpoint
