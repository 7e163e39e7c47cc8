// The supervisor's part in a vote (src/voting/ballot.h).
//
// Each run of a stretch ends with an image and a ballot. If that makes a majority, the run's output is
// printed, and it goes on as the first run of the next stretch. Otherwise it is told to end, and the job is
// restarted from the base. That restart undoes the run's files, and its images are abandoned once the next
// run is under way.
//
// A crash is left to the supervisor, and only takes the run back to its newest image. If a vote can't be
// held, the job goes on from the latest run and the user is told: no image is confirmed without a majority.
#pragma once

#include <chrono>
#include <optional>

#include "src/jobs/launch/parent.h"
#include "src/jobs/launch/resume_point.h"
#include "src/jobs/launch/voting/output_relay.h"
#include "src/jobs/launch/voting/rule.h"
#include "src/jobs/launch/voting/stretch.h"
#include "src/voting/protocol.h"

namespace hkc::jobs {

// Without a rule it only prints the output that an earlier `hkc run --vote` has left held.
class Referee {
 public:
  Referee(const Settings& settings, const std::optional<VoteRule>& rule, const Journal& journal,
          Parent& parent)
      : settings_(settings), rule_(rule), journal_(journal), parent_(parent) {}

  // Before each start, in place of find_resume_point().
  std::optional<ResumePoint> begin_start(const Task& task);
  // In the child that becomes the job.
  void enter_child() const;
  // While the job runs.
  void add_awaited(std::vector<pollfd>& awaited) const;
  void pump();
  // After each start, which took so long. Returns whether the vote needs another. If not, `wait_status` is
  // how the job has ended. It fail()s if the job has turned out to be one that can't be voted on.
  bool end_start(int& wait_status, double seconds);
  // `hkc run` is about to end with this status, as a shell gives it.
  void finish(int status);

 private:
  using Clock = std::chrono::steady_clock;

  // What is known of the present start.
  struct Start {
    bool is_fresh = true;
    std::vector<uint64_t> passed_over;  // The images of the run before.
    Clock::time_point run_began = Clock::now();
    std::optional<voting::Mailbox> mailbox;
    OutputRelay relay;
    // A restarted program may print before it has said from which image it comes.
    bool has_reported = false;
    std::string early_output;
    std::optional<voting::Ballot> last_ballot;
    std::optional<Error> refusal;
  };

  std::optional<ResumePoint> choose_image(const Task& task, History history);
  void take_output();
  void hold_or_print(const std::string& frames);

  voting::Orders answer(const voting::Report& report, bool is_root);
  voting::Orders orders() const;
  void on_obstacle(const std::string& reason);
  void on_first_launch();
  void on_restart(uint64_t sequence);
  void on_image(uint64_t sequence);
  void on_stop(const voting::Report& report);
  bool on_refused_rerun(int& wait_status);
  void on_exit(int status);

  void end_run(voting::Ballot ballot, const std::string& image);
  void accept_majority();
  void accept_disagreement();
  void close_stretch(unsigned to_skip);
  void leave_unchecked(const std::string& why);
  void count_miss();

  Stretch& stretch() { return state_.stretch; }
  bool is_in_stretch() const { return !state_.stretch.base.empty(); }

  const Settings& settings_;
  const std::optional<VoteRule> rule_;
  const Journal& journal_;
  Parent& parent_;
  VoteState state_;
  bool has_loaded_ = false;
  bool has_had_report_ = false;
  bool moves_reruns_ = true;
  unsigned refused_reruns_ = 0;  // In a row.
  std::optional<Start> start_;
};

}  // namespace hkc::jobs
