// One checkpoint or restart of a script with its running steps, as the hub leads it. The hub adds the votes
// of src/group/steps/script_group.h or restore/steps.h, and is the only one to decide, so all get the same
// sums.
//
// A refusal goes to everyone at once. Each finds it when it next votes.
#pragma once

#include <memory>

#include "src/jobs/launch/steps/step.h"

namespace hkc::jobs::steps {

using Steps = std::vector<std::shared_ptr<Step>>;

// Sends the tasks that wait for a round away.
void turn_away(Step& step, const Terms& terms);

class Round {
 public:
  // `steps` are those that have started, or for a restart those that are to.
  Round(Surroundings& surroundings, Connection root, Hello hello, Steps steps, bool job_is_stopping);

  pollfd awaited() const { return root_.awaited(); }
  // Before the steps are pumped, so that what the script did before a vote is known when it counts.
  void hear_root();
  void advance();
  // It does nothing once the round has ended.
  void refuse(const Error& why, bool is_lost = false);

  // A step that started now would not be in the script's image as it is.
  bool holds_starts() const;
  bool is_restart() const { return hello_.restart.has_value(); }
  bool root_has_left() const { return root_.has_ended(); }
  // Whether no image of the script's can still be on its way.
  bool root_has_finished() const { return root_has_finished_; }

 private:
  enum class Stage { gathering, voting, ended };

  void gather();
  void begin_voting();
  void count_votes();
  void check_steps() const;
  void on_passed(group::Vote& sum);
  void send_to_all(const group::Vote& sum);
  void end();

  Surroundings& surroundings_;
  Connection root_;
  const Hello hello_;
  const Steps steps_;
  const bool job_is_stopping_;
  Stage stage_ = Stage::gathering;
  int passed_ = 0;  // Votes so far.
  std::optional<group::Vote> root_vote_;
  bool has_snapshot_ = false;  // A script without steps casts no votes, and only says this.
  bool root_has_finished_ = false;
  uint64_t created_ns_ = 0;
  std::chrono::milliseconds patience_;  // For each vote.
  Clock::time_point deadline_;
};

}  // namespace hkc::jobs::steps
