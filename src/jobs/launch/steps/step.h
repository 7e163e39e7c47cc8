// One step, as the hub runs it: its launcher, its hkc-step, and the hkc-task of each of its tasks.
//
// No task begins until all have connected. So a step that has not started has done nothing: no image needs to
// know of it, and it can still be run in another way.
#pragma once

#include <array>
#include <list>

#include "src/base/settings/settings.h"
#include "src/group/vote.h"
#include "src/jobs/launch/spares.h"
#include "src/jobs/launch/steps/command.h"
#include "src/jobs/steps/connection.h"

namespace hkc::jobs::steps {

// What all of a hub's steps share.
struct Surroundings {
  const Settings& settings;
  Spares& spares;
  const Inheritance own = own_inheritance();
  Words first_allocation;
  std::string history;  // As of the last checkpoint.
};

struct TaskLink {
  Connection link;
  std::string host;
  SavedTask saved;
  bool has_ended = false;
  bool is_paused = false;  // It leaves further output in the task's pipes, but for a checkpoint.

  // What it has said, for a Round to take.
  std::optional<Hello> hello;
  std::optional<Terms> unable;
  bool is_busy = false;
  std::optional<group::Vote> vote;
  bool has_left_round = false;
};

class Step {
 public:
  // With the second, its tasks go on from their images.
  Step(const Surroundings& surroundings, Request request, StepCommand command);
  Step(const Surroundings& surroundings, SavedStep saved, StepCommand command, const Restart& restart);
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;
  ~Step();

  // fail()s on an error. It may be called again if the launcher has ended before the step started.
  void launch();
  void attach(Connection stand_in, pid_t pid);

  void add_awaited(std::vector<pollfd>& awaited) const;
  // Does all that needs no waiting.
  void pump(bool may_start);
  // False if that was another child.
  bool note_end_of(pid_t child, int status);
  // Kills the tasks, and has the launcher end. The script hears no more of it while this object lives.
  void cancel();
  // The same before its tasks have run again, so that no later checkpoint waits for its launcher to end.
  void cancel_restart() {
    cancel();
    never_ran_ = true;
  }
  bool never_ran() const { return never_ran_; }

  // Once the launcher has ended, one of these tells the script.
  void report_status();
  void decline();
  std::string replace_lost_hosts() const;

  const Request& request() const { return request_; }
  const StepCommand& command() const { return command_; }
  Inheritance inheritance() const;
  Words variables() const;
  pid_t stand_in_pid() const { return stand_in_pid_; }
  SavedStep to_save() const;

  bool has_started() const { return has_started_; }
  bool is_restart() const { return !restart_.empty(); }
  bool is_cancelled() const { return is_cancelled_; }
  bool was_signalled() const { return was_signalled_; }
  bool is_reported() const { return is_reported_; }
  bool is_awaited() const { return !is_reported_ && !stand_in_.has_ended(); }
  const std::optional<int>& status() const { return status_; }  // The launcher's, as waitpid() gives it.
  bool is_over() const { return status_ && (is_cancelled_ || (is_reported_ && has_flushed())); }
  // Whether all that the hub has read of the tasks' output is in the script's processes or their sockets.
  bool has_flushed() const { return stand_in_.fd() >= 0 && stand_in_.unsent() == 0; }
  // What the launcher has printed before the step started.
  const std::string& early_messages() const { return early_[1]; }

  // Why it can't be saved now.
  std::optional<Error> obstacle() const;
  std::optional<Error> input_obstacle(const Hello& hello) const;
  // If the first thing to go wrong was a crash, a kill or a lost host, the signal that stands for that.
  int death() const { return death_; }
  // Whether the launcher has passed the exit signal on to the tasks of a healthy step.
  bool has_got_exit_signal() const { return has_got_exit_signal_; }

  // For a Round.
  std::vector<TaskLink>& tasks() { return tasks_; }
  void enter_round(bool is_mpi);
  void leave_round() { is_in_round_ = false; }
  void note_restarted() { restart_.clear(); }
  void note_exit();
  bool is_exiting() const { return is_exiting_; }

  // Has one task on each host delete what its node holds of these runs.
  void clear_nodes(const Words& runs);

  // For the hub: since when tasks have waited for a round, and whether it has asked the script for one.
  std::optional<Clock::time_point> waiting_since;
  bool has_asked = false;

 private:
  void hear_stand_in();
  void pass_input_on();
  void meet_tasks();
  void start();
  void hear_task(size_t rank);
  void take_from_task(size_t rank, const Frame& frame);
  void hear_launcher();
  void print(size_t rank, Kind kind, std::string_view bytes, bool is_last);
  void note_trouble(int death);
  void signal_launcher(int number) const;
  bool is_congested() const;

  const Surroundings& surroundings_;
  const Request request_;
  const StepCommand command_;
  bool is_mpi_ = false;
  Words restart_;  // hkc-restart's arguments, but for the run.
  uint64_t restart_ns_ = 0;

  Connection stand_in_;
  pid_t stand_in_pid_ = 0;
  bool stand_in_is_full_ = false;

  pid_t launcher_ = 0;
  Fd input_;
  std::optional<std::string> unsent_input_;
  bool has_had_input_ = false;
  std::array<Fd, 2> outputs_;
  std::array<std::string, 2> early_;
  std::optional<Clock::time_point> give_up_at_;  // On tasks that have yet to connect.
  std::optional<Clock::time_point> kill_at_;
  std::optional<int> status_;

  Ticket ticket_;
  std::string ticket_path_;
  Fd listener_;
  std::list<std::pair<Connection, Clock::time_point>> callers_;
  std::vector<TaskLink> tasks_;
  size_t connected_ = 0;

  bool has_started_ = false;
  bool is_in_round_ = false;
  bool has_trouble_ = false;
  bool never_ran_ = false;
  int death_ = 0;
  bool was_signalled_ = false;
  bool has_got_exit_signal_ = false;
  bool is_exiting_ = false;
  bool is_cancelled_ = false;
  bool is_reported_ = false;
};

}  // namespace hkc::jobs::steps
