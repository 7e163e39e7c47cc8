// When work may go to the driver. These are the rules alone: nothing in this folder calls the driver, takes
// the lock or waits.
//
// To the driver a frozen kernel has finished, so whatever is queued behind it would run on half-done data.
// Four rules prevent that:
//
//   Skip    A variant that is queued behind a frozen launch of its own stream does nothing.
//   Replay  After a stop, the frozen launch and the skipped ones go back to the front of the held work.
//   Fence   Other work can't skip itself. Submitting it fences the launches that it depends on, and a fenced
//           launch is never stopped. That includes the launches of related streams, which are those that the
//           legacy stream's implicit synchronisation orders against this one.
//   Hold    So that a launch which may be long is not fenced, the work behind it is kept from the driver
//           until it has finished.
//
//   the app ──► held ──► pending ──► finished
//                ▲          │
//                └──────────┘ a stop
//
// Invariants, which broken_invariant() checks:
//   1. A stream's pending launches and then its held work are in the order of their tickets.
//   2. Pending launches have rising seqs, and an original is fenced.
//   3. No launch is freezable while a related stream has a later launch pending.
//   4. The summaries (the newest long launch, the queued time, the group's subsets) match the lists.
#pragma once

#include <array>
#include <deque>
#include <optional>
#include <string_view>

#include "src/cuda/queue/room_reservation.h"
#include "src/cuda/queue/seating.h"
#include "src/cuda/queue/timeline.h"
#include "src/cuda/queue/work_order.h"

namespace hkc::cuda {

class QueueGroup;

// A group keeps these lists of its streams, so that no call has to look at all of them.
enum class Subset {
  busy,       // The driver has work of it that is not known to have finished.
  active,     // It has something that a stop could reach, or that is in the way of other work.
  may_stick,  // Some of the driver's work may be waiting for more than the work before it.
};
inline constexpr std::array kSubsets{Subset::busy, Subset::active, Subset::may_stick};

class StreamQueue {
 public:
  enum class Type { legacy, blocking, per_thread, non_blocking };

  // A stop goes through these in order, and back to `none`.
  enum class Stop {
    none,
    published,     // It is in the mailbox.
    written,       // A copy of it to the device has been submitted. The stream has yet to come to rest.
    reading_back,  // It has, and the copies that tell what stopped have been submitted.
  };

  // Counts a call as an operation of the stream, from before it is made until it has returned.
  class [[nodiscard]] Submission {
   public:
    Submission(const Submission&) = delete;
    Submission& operator=(const Submission&) = delete;
    ~Submission();

   private:
    friend StreamQueue;
    Submission(StreamQueue& queue, bool is_launch) : queue_(queue), is_launch_(is_launch) {}

    StreamQueue& queue_;
    bool is_launch_;
  };

  StreamQueue(QueueGroup& group, Type type);
  StreamQueue(const StreamQueue&) = delete;
  StreamQueue& operator=(const StreamQueue&) = delete;
  ~StreamQueue();

  Type type() const { return type_; }
  QueueGroup& group() const { return group_; }
  const Timeline& timeline() const { return timeline_; }
  const std::deque<HeldWork>& held() const { return held_; }
  const std::deque<PendingLaunch>& pending() const { return pending_; }
  uint64_t next_seq() const { return next_seq_; }
  // The first pending launch did not start before this.
  Clock::time_point pending_since() const { return pending_since_; }
  // What the pending launches take if they are short.
  Clock::duration queued_time() const { return queued_time_; }

  bool is_in(Subset subset) const;
  bool is_busy() const { return timeline_.outstanding() > 0; }
  bool is_idle() const { return !is_busy() && !is_stopped() && held_.empty(); }
  bool is_launching() const { return is_launching_; }
  // Whether unfinished work is known to be able to wait for the host, or for another stream.
  bool may_wait() const { return !timeline_.has_finished(timeline_.waiting_ops().known); }

  bool is_related_to(const StreamQueue& other) const;
  // Calls `visit` for each related stream that may be active, until one returns true.
  template <class Visit>
  bool any_related(Visit visit) const;

  // Hold.
  // Whether work with this ticket may be submitted now.
  bool is_ready(Ticket ticket, WorkKind kind, const void* object = nullptr) const;
  // Whether the driver lacks some of the work before `ticket` that a wait for this stream covers.
  bool is_behind(Ticket ticket) const;
  bool holds_before(Ticket ticket) const { return !held_.empty() && held_.front().ticket < ticket; }
  bool can_hold_more() const { return held_.size() < kMostHeld; }
  Ticket hold(std::unique_ptr<Launch> launch);
  Ticket hold(std::unique_ptr<OpaqueWork> work);
  Ticket hold_place(const void* object);
  // It stays there while it is being submitted, so that nothing overtakes it.
  HeldWork& first_held() { return held_.front(); }
  void release_first_held();
  // The first held work, if that is a launch which a stop has taken back.
  const Launch* next_replay() const;

  // Fence.
  // Launches before this seq are sure to run to their end.
  uint64_t fence() const { return fence_; }
  bool is_freezable(const PendingLaunch& launch) const { return launch.seq >= fence_; }
  bool has_freezable() const { return !pending_.empty() && is_freezable(pending_.back()); }
  // Whether a freezable launch may be long.
  bool has_long() const { return last_long_ >= fence_; }
  bool has_long_before(Ticket ticket) const;
  void fence_all() { fence_ = next_seq_; }
  // Fences the last launch that `matches`, and with it all before it.
  template <class Matches>
  void fence_through(Matches matches);

  // Submitting. The first two fence what the work depends on, and need is_ready().
  Submission begin_opaque(bool may_wait = false, uint64_t unanalysed_ctas = 0);
  // The launch is pending from now on, so that a stop which is published before the call returns covers it.
  Submission begin_launch(std::unique_ptr<Launch> launch, Ticket ticket, LaunchForm form);
  // For work that touches none of the app's data, and so may go behind a launch that is then frozen.
  Submission begin_independent();
  // The driver has refused the newest launch.
  std::unique_ptr<Launch> withdraw_launch();
  // The driver has finished all up to `position`, and had not by `not_before`. In a stopped stream that says
  // nothing about the launches, which stay pending.
  void retire(Position position, Clock::time_point not_before = {});

  // Skip and replay.
  Stop stop() const { return stop_; }
  bool is_stopped() const { return stop_ != Stop::none; }
  // Whether what the driver has may come back, so that nothing may be queued behind it.
  bool may_be_taken_back() const { return is_stopped() || seating_.has_value(); }
  void advance_stop(Stop next);
  // Ends the stop. Pending launches before `seq` have finished, and the others are held again.
  void replay_from(uint64_t seq);
  // Nothing will ever run here again, so all counts as finished.
  void give_up();

  // Null unless the newest launch has CTAs to seat.
  Seating* seating() { return seating_ ? &*seating_ : nullptr; }
  void begin_seating(Seating seating) { seating_ = std::move(seating); }
  // Looks at which CTAs have started, and ends the seating once all have.
  void update_seating();

  // The first invariant that does not hold, in words. Takes time in proportion to the lists.
  std::optional<std::string_view> broken_invariant() const;

 private:
  friend QueueGroup;
  static constexpr size_t kMostHeld = 4096;

  Ticket hold_at_back(HeldWork work);
  void begin_operation(bool may_wait, uint64_t unanalysed_ctas);
  void fence_related();
  void retire_launches(uint64_t seq, Clock::time_point not_before);
  uint64_t find_last_long() const;

  QueueGroup& group_;
  Type type_;
  Timeline timeline_;
  std::deque<HeldWork> held_;
  std::deque<PendingLaunch> pending_;
  uint64_t next_seq_ = 1;
  uint64_t fence_ = 1;
  bool is_launching_ = false;
  Stop stop_ = Stop::none;
  std::optional<Seating> seating_;

  uint64_t last_long_ = 0;  // The seq of the newest pending launch that may be long.
  Clock::duration queued_time_{0};
  Clock::time_point pending_since_;
  std::array<std::optional<size_t>, kSubsets.size()> places_;  // In the group's lists.
};

// The streams of one context.
class QueueGroup {
 public:
  explicit QueueGroup(WorkOrder& order) : order_(order) {}
  QueueGroup(const QueueGroup&) = delete;
  QueueGroup& operator=(const QueueGroup&) = delete;

  WorkOrder& order() const { return order_; }
  StreamQueue& legacy() const { return *legacy_; }
  RoomReservation& room() { return room_; }

  // Calls `visit` for each stream in `subset`, until one returns true. `visit` must not search this subset.
  template <class Visit>
  bool any(Subset subset, Visit visit) {
    // A stream joins a list when it enters the subset, and drops out at the first search after it has left.
    std::vector<StreamQueue*>& list = lists_[static_cast<size_t>(subset)];
    for (size_t i = 0; i < list.size();) {
      StreamQueue& queue = *list[i];
      if (!queue.is_in(subset)) {
        remove(subset, queue);
      } else if (++i, visit(queue)) {
        return true;
      }
    }
    return false;
  }

 private:
  friend StreamQueue;

  void add(Subset subset, StreamQueue& queue);
  void remove(Subset subset, StreamQueue& queue);

  WorkOrder& order_;
  RoomReservation room_;
  StreamQueue* legacy_ = nullptr;
  std::array<std::vector<StreamQueue*>, kSubsets.size()> lists_;
};

template <class Visit>
bool StreamQueue::any_related(Visit visit) const {
  if (type_ == Type::non_blocking) return false;
  if (type_ != Type::legacy) return visit(*group_.legacy_);
  return group_.any(Subset::active, [&](StreamQueue& other) { return is_related_to(other) && visit(other); });
}

template <class Matches>
void StreamQueue::fence_through(Matches matches) {
  for (const PendingLaunch& each : pending_) {
    if (matches(each)) fence_ = std::max(fence_, each.seq + 1);
  }
}

}  // namespace hkc::cuda
