// This process as one rank of an MPI job. In any other process, none of this does anything.
//
// A checkpoint is a round of votes. Any rank opens it, and it ends with the vote on the images, or with the
// first vote in which a rank refuses. All ranks see the same sums, so all end it at the same vote.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "src/checkpoint/run.h"
#include "src/host/files/own_fd.h"
#include "src/host/process.h"
#include "src/ranks/link.h"
#include "src/ranks/seam.h"
#include "src/ranks/vote.h"

namespace hkc::checkpoint {

struct Request;

class MpiJob {
 public:
  using Clock = std::chrono::steady_clock;
  using Action = std::function<void()>;

  // For the app's threads; see ranks/seam.h. `wake` makes the checkpoint thread call meet().
  void expect();
  void join(ranks::Joining& joining, const Action& wake);
  void leave(const Action& wake);
  void leave_to_parent() { socket_.reset(); }

  bool involved() const { return state_ != State::absent; }
  // Whether this is the process that prints.
  bool speaks() const { return rank_ == 0; }
  // Of blockers, which ranks mostly have in common, and which the start and the end of MPI are not.
  bool warns() const { return state_ == State::absent || (state_ == State::member && speaks()); }
  std::optional<Error> blocker() const;

  // The rest is for the checkpoint thread, which calls meet() whenever it is pending() or fd() is readable.
  // The process ends if its proxy has died.
  int fd() const { return socket_.get(); }
  bool pending() const;
  // Makes `request` that of all ranks together. If there is one then, the steps below or give_up() must
  // follow.
  void meet(Run& run, std::optional<Request>& request, bool signalled);
  bool in_round() const { return in_round_; }
  // A launcher signals every rank, some of them late. Until this time, the signal asks for nothing new.
  Clock::time_point echoes_until() const { return echoes_until_; }

  // The steps of a round. The first two fail() if any rank refuses.
  void agree_on(Plan& plan);
  // Until release_messages(), none is under way, and the proxy leaves this process's memory alone.
  void hold_messages();
  void release_messages();
  // While threads are stopped, so that all ranks find a file that they share in one state.
  bool meet_stopped() { return cast(ranks::Verb::vote, {.step = ranks::Vote::Step::stopped}); }
  // Succeeds once every rank has its image, and makes the figures those of the whole set. May run while
  // threads are stopped. If it has failed, it fails again. `await` is called before each read of fd().
  Status agree_on_images(image::Manifest& manifest, image::Written& written, const Action& await);
  // Has the proxies copy the set on, and delete old ones.
  void keep(const std::string& handed_over);
  // Before an exit.
  void finish();
  // Ends the round, if it is still open. Gives the reason that all ranks report.
  Error give_up(const Error& why);

  void restarted(const host::Restarted& restart);

 private:
  enum class State { absent, expected, starting, offered, member, closed, left };

  void take_offer(Run& run);
  void attach();
  void await_start();
  void hear();
  void send(ranks::Verb verb, std::string_view bytes = {}, int descriptor = -1) const;
  ranks::Message receive();
  std::string answer(const Action& await = {});
  // Leaves the sum in `sum_`, and returns whether the round goes on.
  bool cast(ranks::Verb verb, const ranks::Vote& vote, const Action& await = {});

  std::atomic<State> state_{State::absent};
  std::atomic<bool> leaving_{false};
  std::atomic<uint32_t> rank_{0};
  ranks::Joining joining_;
  host::files::OwnFd socket_;

  uint64_t opened_ = 0;  // Rounds, as this proxy counts them.
  uint64_t summoned_ = 0;
  bool in_round_ = false;
  bool holding_ = false;
  bool voted_down_ = false;
  ranks::Vote sum_;
  std::string backlog_;  // From the proxy, for the one that a restart makes.
  Clock::time_point echoes_until_;
};

// Never destroyed.
MpiJob& mpi_job();

}  // namespace hkc::checkpoint
