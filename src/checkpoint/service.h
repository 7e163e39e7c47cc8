// The checkpoint thread: waits for a signal, a deadline or a client, and answers each.
#pragma once

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "src/checkpoint/blocker_watch.h"
#include "src/checkpoint/job.h"
#include "src/checkpoint/requests/api_requests.h"
#include "src/checkpoint/requests/channel.h"
#include "src/checkpoint/requests/rehearsal.h"
#include "src/checkpoint/requests/triggers.h"
#include "src/checkpoint/run.h"
#include "src/checkpoint/sequence.h"
#include "src/control/client.h"
#include "src/ranks/seam.h"

namespace hkc::checkpoint {

// One for each process that takes part, never destroyed. The public functions are for the app's threads.
class Service final : private Observer {
 public:
  // `first`: this is the process that the user started.
  explicit Service(bool first);

  void start_thread();
  // Waits for a checkpoint in progress. Requests made until the next start_thread() wait for it.
  void stop_thread();
  void note_cuda_use();
  // At exit: waits for a checkpoint in progress, and refuses any more.
  void close_for_exit();
  // In a forked child, which has no thread.
  void leave_to_parent();

  // For the stand-in for libmpi.
  void join_mpi_job(ranks::Joining& joining);
  void leave_mpi_job();

  // For hkc.h.
  AppRequests& app() { return app_; }
  void wish(AppRequests::Wish* wish);
  uint32_t restarts() const { return run_.identity().generation; }

 private:
  using Clock = std::chrono::steady_clock;

  void serve();
  void keep_channel_open();
  bool wait(int other_fd, Clock::time_point deadline);
  void answer_clients(bool writing);
  void act();
  void checkpoint(Request request, bool wished);
  bool gather_while_waiting(Request& request);
  Status await_release(Request& request);
  bool await_snapshot(Request& request);
  void look_for_blockers();
  void pass_on(const Request& request, const std::vector<control::Endpoint>& programs);
  void tell_clients(control::Answer answer, const std::string& text);
  void schedule_interval();
  bool may_be_wrapper() const;
  std::vector<control::Endpoint> wrapped_programs() const;

  void await(int fd) override;
  void saved(const image::Manifest& manifest, const image::Written& written) override;
  void refused(const Error& own_reason) override;
  void restarted(const host::Restarted& restart) override;

  Run run_;
  Channel channel_;
  Triggers triggers_{channel_};
  BlockerWatch watch_;
  Rehearsal rehearsal_;
  JobPart job_;
  AppRequests app_;
  Status outcome_;                         // Of the last checkpoint.
  std::vector<control::Address> waiting_;  // For the next checkpoint.
  std::vector<control::Address> served_;   // For the one in progress.
  std::optional<Request> asked_;           // By those waiting.
  std::string last_checkpoint_;
  std::string last_image_;  // Empty unless the last checkpoint was saved by this process.
  Clock::time_point next_interval_;
  Clock::time_point next_look_;
  bool warned_of_channel_ = false;

  std::optional<pthread_t> thread_;
  std::atomic<pid_t> pid_;
  std::atomic<bool> uses_cuda_{false};
  std::atomic<bool> stopping_{false};
  std::atomic<bool> exiting_{false};
  std::atomic<bool> busy_{false};
};

}  // namespace hkc::checkpoint
