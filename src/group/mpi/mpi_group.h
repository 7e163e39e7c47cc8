// The ranks of an MPI job, as a group. A rank sends its vote to its proxy, and the proxies add the votes up.
//
// The proxies also keep the deadlines: when one passes, the proxy of each rank that has not voted refuses in
// its name (mpi/proxy/tally.h). So the sum is the same everywhere, and a late rank is told of it afterwards.
//
// That fails if a proxy is stopped too, as when a whole node hangs. So a rank that has no sum after twice the
// deadline abandons the vote and lets its program run on. It refuses all checkpoints until the sum comes, and
// then ends that round for the others. A vote to commit can't be abandoned, since the others might act on it.
// The long wait for images is therefore a vote of its own, `prepare`, and the vote to commit follows at once.
#pragma once

#include <span>

#include "src/group/group.h"
#include "src/host/stopped/descriptors/own_fd.h"
#include "src/ranks/seam.h"
#include "src/ranks/stopped/link.h"

namespace hkc::group {

class MpiGroup final : public Group {
 public:
  // `socket` leads to a new proxy, and must outlive this object.
  MpiGroup(const host::files::OwnFd& socket, uint32_t rank);

  std::optional<uint32_t> rank() const noexcept override { return rank_; }
  void hand_over(std::string_view publication) noexcept override;
  void disband() noexcept override;

  // Sends a message that has no answer.
  void tell_proxy(ranks::Verb verb, std::string_view bytes = {}, int descriptor = -1) noexcept;
  // Asks for one of the other ranks on this host, and gives the descriptor of its wire. Gives -1 if there are
  // no more, or if the proxy takes longer than `limit`.
  int ask_for_neighbour(uint32_t number, ranks::Neighbour& neighbour, Deadline limit) noexcept;
  // Takes in what the proxy has sent, without waiting.
  void listen() noexcept;
  // The sum of a vote to hold is followed by this many bytes, which the caller reads next.
  size_t backlog_size() const { return unread_; }
  void read_backlog(std::span<char> room) noexcept { read(room.data(), room.size()); }

  // Whether another rank has opened a round, which this one must now open too.
  bool summoned() const { return summoned_ > opened_; }
  bool in_round() const { return in_round_; }
  // Whether the last vote came too late to count.
  bool missed_last_vote() const { return missed_; }
  // Whether the sum of an abandoned vote has yet to come.
  bool stalled() const { return abandoned_.has_value(); }
  // Whether the last round has been opened.
  bool closed() const { return closed_; }
  // Whether the proxy has died. Every vote is then refused.
  bool lost() const { return lost_; }
  // How long ago the last round ended for this rank: when it voted to commit, or first knew of a refusal. It
  // is zero while the round goes on.
  std::chrono::nanoseconds since_round_ended() const noexcept;

 private:
  Vote cast(const Vote& vote, Deadline deadline, Waiter* waiter) noexcept override;
  void exchange(const Vote& vote, Deadline deadline, Waiter* waiter) noexcept;
  void send_vote(const Vote& vote, Deadline deadline) noexcept;
  bool await_answer(Deadline limit, Waiter* waiter) noexcept;
  bool receive() noexcept;
  bool take(const ranks::Heading& heading) noexcept;
  void read(void* to, size_t size) noexcept;
  void end_abandoned_round() noexcept;

  const host::files::OwnFd& socket_;
  const uint32_t rank_;
  Vote sum_;               // Of the last vote.
  uint64_t opened_ = 0;    // Rounds that this rank has opened.
  uint64_t summoned_ = 0;  // The last round that any rank is known to have opened.
  size_t unread_ = 0;      // Bytes of the last message.
  std::optional<int64_t> round_ended_ns_;
  std::optional<Phase> abandoned_;
  bool in_round_ = false;
  bool missed_ = false;
  bool closed_ = false;
  bool lost_ = false;
};

}  // namespace hkc::group
