// This process as one rank of an MPI job, from before MPI_Init until after MPI_Finalize.
//
// The program's threads only announce those two moments. The checkpoint thread alone talks to the proxy: it
// joins the job, opens a round whenever this rank or another wants a checkpoint, and leaves. In a program
// without MPI, none of this does anything.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <optional>

#include "src/checkpoint/requests/request.h"
#include "src/checkpoint/run.h"
#include "src/group/mpi/mpi_group.h"
#include "src/host/process.h"
#include "src/ranks/seam.h"

namespace hkc::checkpoint {

class MpiRank {
 public:
  using Clock = std::chrono::steady_clock;

  // ---- For the program's threads; see ranks/seam.h. `wake` makes the checkpoint thread call meet().

  void expect();
  void join(ranks::Joining& joining, const std::function<void()>& wake);
  void leave(const std::function<void()>& wake);
  // In a forked child.
  void leave_to_parent() { socket_.reset(); }

  // ---- For the checkpoint thread.

  // Whether the program uses MPI through hkc, or will.
  bool involved() const { return state_ != State::absent; }
  // Whether this is the process that prints.
  bool speaks() const { return rank_ == 0; }
  // Whether to warn of blockers. Ranks mostly have the same ones, and the start and the end of MPI pass.
  bool warns() const { return state_ == State::absent || (state_ == State::member && speaks()); }
  std::optional<Error> blocker() const;

  // Call meet() whenever it is pending() or fd() is readable.
  int fd() const { return socket_.get(); }
  bool pending() const;
  // Opens a round if any rank wants a checkpoint, and makes `request` that of all ranks together. An error
  // means that the round has been refused already.
  Status meet(Run& run, std::optional<Request>& request, bool signalled);
  // The ranks, while a round is open, and otherwise null.
  group::MpiGroup* round() { return group_ && group_->in_round() ? &*group_ : nullptr; }
  // A launcher signals every rank, some of them late. Before this time, the signal asks for nothing new.
  Clock::time_point echoes_until() const;
  // The job can't go on without the proxy.
  void end_if_proxy_is_lost() const;

  // These are for MpiMessages.
  const ranks::Joining& joining() const { return joining_; }
  group::MpiGroup& group() { return *group_; }
  // Takes the proxy that hkc-restart has started, and gives it the wire and `backlog`.
  void reconnect(const host::Restarted& restart, std::string_view backlog);
  // The rings through which the ranks of a host exchange messages. They are closed before each vote to hold.
  void close_rings();
  void reopen_rings();

 private:
  enum class State {
    absent,    // No sign of MPI.
    expected,  // The program will call MPI_Init.
    starting,  // MPI_Init is starting the proxy.
    offered,   // The proxy runs, and MPI_Init waits for the checkpoint thread.
    member,
    closed,  // The last round is over, since some rank has reached the end of MPI_Finalize.
    left,
  };

  void await_start() const;
  void take_offer(Run& run);
  group::Vote hear_rank_zero(const std::string& run, const std::string& stem);
  void attach_wire(std::string_view backlog);
  Status open_round(std::optional<Request>& request, bool signalled);

  std::atomic<State> state_{State::absent};
  std::atomic<bool> leaving_{false};
  std::atomic<uint32_t> rank_{0};
  // The program's thread writes these two before the state becomes `offered`.
  ranks::Joining joining_;
  host::files::OwnFd socket_;

  std::optional<group::MpiGroup> group_;
  bool rings_are_open_ = false;
  Clock::time_point signalled_round_;  // When the last round began, if a signal asked for it.
};

}  // namespace hkc::checkpoint
