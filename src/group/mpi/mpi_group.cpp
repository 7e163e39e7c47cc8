#include "src/group/mpi/mpi_group.h"

#include <poll.h>

#include <algorithm>

#include "src/sys/fd_turns.h"
#include "src/sys/time.h"

namespace hkc::group {
namespace {

using ranks::Verb;

constexpr std::chrono::milliseconds kLongestSleep{1000};

int64_t now_ns() { return sys::kernel_clock(CLOCK_MONOTONIC); }

bool is_readable(int fd, std::chrono::milliseconds within) {
  pollfd wanted{fd, POLLIN, 0};
  return sys::call(SYS_poll, &wanted, 1, within.count()) > 0;
}

Verb verb_for(Phase phase) {
  if (phase == Phase::open) return Verb::open;
  return phase == Phase::hold ? Verb::hold : Verb::vote;
}

}  // namespace

MpiGroup::MpiGroup(const host::files::OwnFd& socket, uint32_t rank) : socket_(socket), rank_(rank) {}

Vote MpiGroup::cast(const Vote& vote, Deadline deadline, Waiter* waiter) noexcept {
  const bool needs_round = vote.phase != Phase::join && vote.phase != Phase::open;
  if (stalled() || (needs_round && !in_round_)) return sum_.refused() ? sum_ : vote;

  if (vote.phase == Phase::open) ++opened_;
  if (vote.phase == Phase::commit) {
    exchange({.phase = Phase::prepare}, deadline, waiter);
    if (!in_round_) return sum_;
  }
  exchange(vote, deadline, waiter);
  return sum_;
}

// Leaves the outcome in `sum_`.
void MpiGroup::exchange(const Vote& vote, Deadline deadline, Waiter* waiter) noexcept {
  round_ended_ns_.reset();
  if (vote.phase == Phase::commit || vote.refused()) round_ended_ns_ = now_ns();
  missed_ = false;
  send_vote(vote, deadline);
  if (!await_answer(vote.phase == Phase::commit ? kNoDeadline : 2 * deadline, waiter)) {
    abandoned_ = vote.phase;
    sum_ = {};
    sum_.refuse(rank_, "the other ranks' proxies did not answer in time, so a node may be stopped or hung",
                "ask again once all of them run, or raise HKC_TIMEOUT");
  }
  if (sum_.refused() && !round_ended_ns_) round_ended_ns_ = now_ns();
  in_round_ = !sum_.refused() && !closed_ && vote.phase != Phase::join && vote.phase != Phase::commit;
}

void MpiGroup::send_vote(const Vote& vote, Deadline deadline) noexcept {
  const struct {
    Vote vote;
    int64_t deadline_ms;
  } message{vote, deadline.count()};
  tell_proxy(verb_for(vote.phase), {reinterpret_cast<const char*>(&message), sizeof message});
}

bool MpiGroup::await_answer(Deadline limit, Waiter* waiter) noexcept {
  const int64_t start = now_ns();
  while (!lost_) {
    const int fd = socket_.get();
    const bool readable =
        fd < 0 || (waiter != nullptr ? waiter->wait_for(fd, kLongestSleep) : is_readable(fd, kLongestSleep));
    if (readable && receive()) return true;
    if (!readable && limit != kNoDeadline && (now_ns() - start) / sys::kMillisecond > limit.count()) break;
  }
  return false;
}

// Reads one message, or drops some of a backlog that nobody wants. Returns whether that was an answer. The
// answer to a vote goes to `sum_`.
bool MpiGroup::receive() noexcept {
  if (unread_ != 0) {
    char dropped[4096];
    read(dropped, std::min(unread_, sizeof dropped));
    return false;
  }
  ranks::Heading heading;
  lost_ = !ranks::receive_bytes(socket_.get(), &heading, sizeof heading);
  return !lost_ && take(heading);
}

bool MpiGroup::take(const ranks::Heading& heading) noexcept {
  unread_ = heading.size;
  if (heading.verb == Verb::neighbour) return false;  // It has come too late.
  if (heading.verb == Verb::summons) {
    read(&summoned_, sizeof summoned_);
    return false;
  }
  if (unread_ != 0) read(&sum_, sizeof sum_);
  missed_ = heading.verb == Verb::missed;
  closed_ = closed_ || (sum_.flags & Vote::kLeaving) != 0;
  return !lost_;
}

void MpiGroup::read(void* to, size_t size) noexcept {
  lost_ = lost_ || size > unread_ || !ranks::receive_bytes(socket_.get(), to, size);
  unread_ = lost_ ? 0 : unread_ - size;
}

int MpiGroup::ask_for_neighbour(uint32_t number, ranks::Neighbour& neighbour, Deadline limit) noexcept {
  while (!lost_ && unread_ != 0) receive();
  tell_proxy(Verb::neighbour, {reinterpret_cast<const char*>(&number), sizeof number});
  while (!lost_ && is_readable(socket_.get(), limit)) {
    ranks::Heading heading;
    const int wire = sys::make_high([&] {
      int received = -1;
      lost_ = !ranks::receive_bytes(socket_.get(), &heading, sizeof heading, &received);
      return received;
    });
    if (!lost_) take(heading);
    if (heading.verb != Verb::neighbour) continue;
    if (unread_ != 0) read(&neighbour, sizeof neighbour);
    return wire;
  }
  return -1;
}

void MpiGroup::listen() noexcept {
  lost_ = lost_ || socket_.get() < 0;
  while (!lost_ && is_readable(socket_.get(), {})) {
    if (receive() && stalled()) end_abandoned_round();
  }
}

// If the abandoned vote has passed after all, the other ranks now wait for this one's next vote.
void MpiGroup::end_abandoned_round() noexcept {
  const bool holding = abandoned_ == Phase::hold;
  abandoned_.reset();
  missed_ = false;
  if (sum_.refused() || closed_) return;
  if (holding) tell_proxy(Verb::release);
  sum_ = {.phase = Phase::plan};
  sum_.refuse(rank_, "it gave up waiting for the other ranks", "ask again");
  send_vote(sum_, kNoDeadline);
  abandoned_ = sum_.phase;
}

void MpiGroup::tell_proxy(Verb verb, std::string_view bytes, int descriptor) noexcept {
  lost_ = lost_ || !ranks::send_bytes(socket_.get(), verb, bytes, descriptor);
}

void MpiGroup::hand_over(std::string_view publication) noexcept { tell_proxy(Verb::keep, publication); }

void MpiGroup::disband() noexcept {
  tell_proxy(Verb::finish);
  await_answer(kNoDeadline, nullptr);
}

std::chrono::nanoseconds MpiGroup::since_round_ended() const noexcept {
  return std::chrono::nanoseconds(round_ended_ns_ ? now_ns() - *round_ended_ns_ : 0);
}

}  // namespace hkc::group
