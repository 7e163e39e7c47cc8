// The checkpoint thread. It sleeps until there is a request, merges all that are due into one checkpoint,
// runs the sequence, and answers whoever asked.
//
// Requests come from signals and the file history (Triggers), from the control channel (Channel), from hkc.h
// (ApiRequests), from the interval, HKC_GRACE or the rehearsal, and from other ranks (MpiRank). Each source
// wakes the thread through the channel's socket or the proxy's.
//
// The root of a job takes the checkpoints of all its processes. Below the root, the thread only serves its
// Membership, until the root ends or the process turns out to be a job of its own, as an MPI rank is.
//
// Only the checkpoint thread touches this object, except for its atomics, ApiRequests and the part of MpiRank
// that is marked so. The only lock is that of ApiRequests, and it is never taken while threads are stopped.
#pragma once

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "src/checkpoint/blocker_watch.h"
#include "src/checkpoint/device/participant.h"
#include "src/checkpoint/mpi/messages.h"
#include "src/checkpoint/notice/grace_keeper.h"
#include "src/checkpoint/notice/watcher.h"
#include "src/checkpoint/process_dumper.h"
#include "src/checkpoint/requests/api_requests.h"
#include "src/checkpoint/requests/channel.h"
#include "src/checkpoint/requests/patience.h"
#include "src/checkpoint/requests/rehearsal.h"
#include "src/checkpoint/requests/triggers.h"
#include "src/checkpoint/sequence.h"
#include "src/checkpoint/steps/link.h"
#include "src/checkpoint/suspending/suspender.h"
#include "src/checkpoint/tree/membership.h"
#include "src/checkpoint/tree/prepared_members.h"
#include "src/control/client.h"
#include "src/host/stopped/invited.h"
#include "src/voting/device/witness.h"

namespace hkc::checkpoint {

// One for each process that takes part, never destroyed. The public functions are for the app's threads.
class Service final : private DumpObserver, private MemberObserver {
 public:
  // `first`: this is the process that the user started.
  explicit Service(bool first);

  void start_thread();
  // Waits for a checkpoint in progress. Requests made until the next start_thread() wait for it.
  void stop_thread();
  void note_cuda_use();
  // At exit: waits for a checkpoint in progress, and refuses any more.
  void close_for_exit();
  // Waits until all requests have been served, and until a suspension has ended. Later signals stay pending,
  // for the new program or until the exec has failed.
  void pause_for_exec();
  void resume_after_exec();
  // In a forked child, which has no thread.
  void leave_to_parent();

  // Makes this process the root of a job, if it is not.
  void stand_alone();

  // For the stand-in for libmpi.
  void expect_mpi_job();
  void join_mpi_job(ranks::Joining& joining);
  void leave_mpi_job();

  // For hkc.h.
  ApiRequests& api() { return api_; }
  void submit(ApiRequest* request);
  uint32_t restarts() const { return run_.identity().generation + host::restarts_as_member(); }

 private:
  using Clock = std::chrono::steady_clock;

  // Between checkpoints.
  void serve();
  void stand_by_for_exec();
  void keep_channel_open();
  bool sleep(int other_fd, Clock::time_point deadline);
  void answer_clients(bool writing);
  void act();
  void look_for_blockers();
  void schedule_interval();
  Clock::time_point next_by_the_clock() const;
  void serve_suspender();
  bool can_be_saved() const;
  Status at_safe_moment(const std::function<Status()>& step);

  // Below the root.
  void act_as_member();
  void become_root();
  void serve_briefly() override;
  void serve_root() override;
  void run_as_member(Sequence& sequence) override;
  void member_restarted(const host::Restarted& restart) override;

  // A wrapper is a process, such as mpirun, with other jobs below it. They are saved in its place.
  std::vector<control::Endpoint> wrapped_programs() const;
  bool pass_on(const Request& request, const std::vector<control::Endpoint>& programs);

  // Under `hkc run --vote`.
  voting::Witness* start_witness();
  void rejoin_vote(const host::Restarted& restart);
  bool is_voted_on() const;
  bool program_waits_for_vote() const;
  void attend_to_vote();
  void checkpoint_for_vote(Request request, bool by_api);
  void await_stop(Request& request);
  void report_for_vote(voting::Report report);
  void report_exit_for_vote();

  // One checkpoint.
  void checkpoint(Request request, bool by_api);
  bool gather_while_waiting(Request& request);
  Status await_release(Request& request);
  bool await_snapshot(Request& request);
  void await_no_blockers(Request& request, Patience& patience);
  bool try_checkpoint(Request& request, group::Group& own, Patience& patience);
  bool pause_before_retry(Request& request, Patience& patience);
  bool open_round_again(Request& request, Patience& patience, const Error& obstacle);
  void refused(const Refusal& refusal);
  void refused(const Error& why) { refused(Refusal{why, why}); }
  void tell_clients(control::Answer answer, const std::string& text);

  bool wait_for(int fd, std::chrono::milliseconds at_most) noexcept override;
  Audience audience() const override { return {channel_.socket(), served_}; }
  void saved(const std::string& image, const std::string& summary) override;
  void measured(const Draft& draft, const image::Totals& totals) override { grace_.saved(draft, totals); }
  bool is_in_the_way(const Draft& draft) const override;
  void restarted(const host::Restarted& restart) override;

  Run run_;
  Channel channel_;
  Triggers triggers_{channel_};
  ApiRequests api_;
  voting::Witness* witness_ = start_witness();  // Null without --vote.
  Rehearsal rehearsal_;
  BlockerWatch watch_;
  JobPart job_;
  GraceKeeper grace_;
  Watcher watcher_;

  group::Alone alone_;
  MpiRank rank_;
  DeviceParticipant device_;
  MpiMessages messages_{rank_};
  PreparedMembers members_;
  StepLink steps_;
  ProcessDumper dumper_{run_, job_, *this};
  Sequence sequence_{{&device_, &members_, &messages_, &steps_}, dumper_};
  Membership membership_{channel_, device_, *this};
  Suspender suspender_{channel_, device_, api_, [this](const auto& step) { return at_safe_moment(step); },
                       [this] { return can_be_saved(); }};

  std::vector<control::Address> waiting_;  // Clients that wait for the next checkpoint.
  std::optional<Request> asked_;           // What they ask for.
  std::vector<control::Address> served_;   // Clients of the checkpoint in progress.
  Status outcome_;                         // Of the last checkpoint.
  std::string last_checkpoint_;            // For `hkc status`.
  std::string last_image_;                 // Empty unless the last checkpoint was saved by this process.
  Clock::time_point next_interval_;
  Clock::time_point next_look_;
  bool warned_of_channel_ = false;
  bool was_asked_while_suspended_ = false;

  std::optional<pthread_t> thread_;
  std::atomic<pid_t> pid_;
  std::atomic<bool> is_member_;
  std::atomic<bool> uses_cuda_{false};
  std::atomic<bool> stopping_{false};
  std::atomic<bool> exiting_{false};
  std::atomic<int> execs_{0};  // That the app's threads have begun.
  std::atomic<bool> stands_by_{false};
  std::atomic<bool> busy_{false};  // With a checkpoint or a suspend, for which an exit must wait.
};

}  // namespace hkc::checkpoint
