#include "src/cuda/queue/stream_queue.h"

#include <algorithm>
#include <cassert>

namespace hkc::cuda {

void QueueGroup::add(Subset subset, StreamQueue& queue) {
  const auto index = static_cast<size_t>(subset);
  if (queue.places_[index]) return;
  lists_[index].push_back(&queue);
  queue.places_[index] = lists_[index].size() - 1;
}

void QueueGroup::remove(Subset subset, StreamQueue& queue) {
  const auto index = static_cast<size_t>(subset);
  const std::optional<size_t> place = queue.places_[index];
  if (!place) return;
  StreamQueue* last = lists_[index][*place] = lists_[index].back();
  last->places_[index] = place;
  queue.places_[index].reset();
  lists_[index].pop_back();
}

StreamQueue::StreamQueue(QueueGroup& group, Type type) : group_(group), type_(type) {
  if (type == Type::legacy) group.legacy_ = this;
}

StreamQueue::~StreamQueue() {
  while (!held_.empty()) release_first_held();
  for (const Subset subset : kSubsets) group_.remove(subset, *this);
}

bool StreamQueue::is_in(Subset subset) const {
  switch (subset) {
    case Subset::busy: return is_busy();
    case Subset::active:
      return timeline_.is_submitting() || has_freezable() || !held_.empty() || may_be_taken_back();
    case Subset::may_stick: return !timeline_.has_finished(timeline_.waiting_ops().newest());
  }
  return false;
}

bool StreamQueue::is_related_to(const StreamQueue& other) const {
  return this != &other && &group_ == &other.group_ &&
         (type_ == Type::legacy || other.type_ == Type::legacy) && type_ != Type::non_blocking &&
         other.type_ != Type::non_blocking;
}

bool StreamQueue::is_ready(Ticket ticket, WorkKind kind, const void* object) const {
  const WorkOrder& order = group_.order_;
  if (may_be_taken_back() || holds_before(ticket) || order.has_held_use_before(object, ticket)) return false;
  const bool is_opaque = kind == WorkKind::opaque || kind == WorkKind::opaque_kernels;
  if (!is_opaque && is_launching_) return false;
  const bool protect = !order.is_forced(ticket);
  if (protect && is_opaque && has_long()) return false;
  if (protect && kind == WorkKind::opaque_kernels && group_.room_.is_active()) return false;
  // A launch that races another thread's call may reach the driver first, so it would have to be fenced.
  const bool must_not_race = (protect && kind == WorkKind::long_launch) || kind == WorkKind::seated_launch;
  if (must_not_race && timeline_.is_submitting()) return false;
  return !any_related([&](const StreamQueue& other) {
    return other.may_be_taken_back() || other.holds_before(ticket) || (protect && other.has_long()) ||
           (must_not_race && other.timeline_.is_submitting());
  });
}

bool StreamQueue::is_behind(Ticket ticket) const {
  const auto lacks = [&](const StreamQueue& each) { return each.is_stopped() || each.holds_before(ticket); };
  return lacks(*this) || (type_ == Type::legacy && any_related(lacks));
}

Ticket StreamQueue::hold(std::unique_ptr<Launch> launch) {
  return hold_at_back({.launch = std::move(launch)});
}

Ticket StreamQueue::hold(std::unique_ptr<OpaqueWork> work) {
  const void* object = work->object;
  return hold_at_back({.opaque = std::move(work), .object = object});
}

Ticket StreamQueue::hold_place(const void* object) { return hold_at_back({.object = object}); }

Ticket StreamQueue::hold_at_back(HeldWork work) {
  work.ticket = group_.order_.take_ticket();
  group_.add(Subset::active, *this);
  group_.order_.note_held(held_.emplace_back(std::move(work)));
  return held_.back().ticket;
}

void StreamQueue::release_first_held() {
  group_.order_.note_released(held_.front());
  held_.pop_front();
}

const Launch* StreamQueue::next_replay() const {
  const Launch* next = held_.empty() ? nullptr : held_.front().launch.get();
  return next != nullptr && next->is_replay() ? next : nullptr;
}

bool StreamQueue::has_long_before(Ticket ticket) const {
  return has_long() && std::ranges::any_of(pending_, [&](const PendingLaunch& each) {
           return each.launch->may_be_long() && is_freezable(each) && each.ticket < ticket;
         });
}

void StreamQueue::fence_related() {
  any_related([](StreamQueue& other) { return other.fence_all(), false; });
}

void StreamQueue::begin_operation(bool may_wait, uint64_t unanalysed_ctas) {
  group_.add(Subset::busy, *this);
  group_.add(Subset::active, *this);
  if (may_wait || unanalysed_ctas > 0) group_.add(Subset::may_stick, *this);
  timeline_.begin(may_wait, unanalysed_ctas);
}

StreamQueue::Submission::~Submission() {
  if (is_launch_) {
    queue_.is_launching_ = false;
    queue_.timeline_.note_launched(queue_.next_seq_ - 1);
  }
  queue_.timeline_.end();
}

StreamQueue::Submission StreamQueue::begin_opaque(bool may_wait, uint64_t unanalysed_ctas) {
  assert(!may_be_taken_back());
  fence_all();
  fence_related();
  begin_operation(may_wait, unanalysed_ctas);
  return {*this, false};
}

StreamQueue::Submission StreamQueue::begin_launch(std::unique_ptr<Launch> launch, Ticket ticket,
                                                  LaunchForm form) {
  assert(!may_be_taken_back() && !is_launching_);
  if (pending_.empty()) pending_since_ = Clock::now();
  const PendingLaunch& added =
      pending_.emplace_back(PendingLaunch{std::move(launch), ticket, next_seq_++, form});
  queued_time_ += added.launch->note_submitted();
  if (added.launch->may_be_long()) last_long_ = added.seq;
  // Another thread's call may reach the driver after this one, and so depend on it.
  const auto is_submitting = [](const StreamQueue& each) { return each.timeline_.is_submitting(); };
  if (form == LaunchForm::original || is_submitting(*this) || any_related(is_submitting)) fence_all();
  fence_related();
  begin_operation(added.launch->kernel().may_wait(), 0);
  is_launching_ = true;
  return {*this, true};
}

StreamQueue::Submission StreamQueue::begin_independent() {
  begin_operation(false, 0);
  return {*this, false};
}

std::unique_ptr<Launch> StreamQueue::withdraw_launch() {
  std::unique_ptr<Launch> launch = std::move(pending_.back().launch);
  pending_.pop_back();
  launch->note_refused();
  queued_time_ -= launch->expected_time();
  last_long_ = find_last_long();
  seating_.reset();
  return launch;
}

uint64_t StreamQueue::find_last_long() const {
  const auto last = std::find_if(pending_.rbegin(), pending_.rend(),
                                 [](const PendingLaunch& each) { return each.launch->may_be_long(); });
  return last != pending_.rend() ? last->seq : 0;
}

void StreamQueue::retire(Position position, Clock::time_point not_before) {
  timeline_.finish_through(position.ops);
  if (!is_stopped()) retire_launches(position.seq, not_before);
}

void StreamQueue::retire_launches(uint64_t seq, Clock::time_point not_before) {
  const auto end = std::ranges::find_if(pending_, [&](const PendingLaunch& each) { return each.seq > seq; });
  if (end == pending_.begin()) return;
  FinishedBatch batch{.elapsed = Clock::now() - pending_since_};
  for (auto each = pending_.begin(); each != end; ++each) {
    ++batch.launches;
    batch.expected += each->launch->expected_time();
    batch.all_looked_short = batch.all_looked_short && each->launch->looks_short();
  }
  for (auto each = pending_.begin(); each != end; ++each) each->launch->note_finished(batch);
  pending_.erase(pending_.begin(), end);
  queued_time_ -= batch.expected;
  if (last_long_ <= seq) last_long_ = 0;
  pending_since_ = std::max(pending_since_, not_before);
}

void StreamQueue::advance_stop(Stop next) {
  assert(static_cast<int>(next) == static_cast<int>(stop_) + 1);
  stop_ = next;
}

void StreamQueue::replay_from(uint64_t seq) {
  assert(stop_ == Stop::reading_back);
  for (; !pending_.empty() && pending_.back().seq >= seq; pending_.pop_back()) {
    pending_.back().launch->note_taken_back();
    held_.push_front({pending_.back().ticket, std::move(pending_.back().launch)});
    group_.order_.note_held(held_.front());
  }
  pending_.clear();
  last_long_ = 0;
  queued_time_ = {};
  fence_all();
  seating_.reset();
  stop_ = Stop::none;
}

void StreamQueue::give_up() {
  stop_ = Stop::none;
  seating_.reset();
  retire(timeline_.submitted());
}

void StreamQueue::update_seating() {
  if (!seating_) return;
  seating_->update();
  if (seating_->is_complete()) seating_.reset();
}

std::optional<std::string_view> StreamQueue::broken_invariant() const {
  Ticket ticket = 0;
  uint64_t seq = 0;
  Clock::duration queued{0};
  for (const PendingLaunch& each : pending_) {
    if (std::exchange(ticket, each.ticket) >= each.ticket) return "pending launches are out of order";
    if (std::exchange(seq, each.seq) >= each.seq || seq >= next_seq_) return "a launch has a wrong seq";
    if (each.form == LaunchForm::original && is_freezable(each)) return "an original is not fenced";
    queued += each.launch->expected_time();
  }
  for (const HeldWork& each : held_) {
    // A held launch leaves a placeholder with its ticket while it is being submitted.
    const bool in_order = each.ticket > ticket || (each.ticket == ticket && each.is_placeholder());
    if (!in_order) return "held work is out of order";
    ticket = each.ticket;
  }
  const auto first_freezable =
      std::ranges::find_if(pending_, [&](const PendingLaunch& each) { return is_freezable(each); });
  const auto has_later_launch = [&](const StreamQueue& other) {
    return is_related_to(other) && !other.pending_.empty() &&
           other.pending_.back().ticket > first_freezable->ticket;
  };
  const std::vector<StreamQueue*>& busy = group_.lists_[static_cast<size_t>(Subset::busy)];
  if (first_freezable != pending_.end() &&
      (type_ != Type::legacy
           ? has_later_launch(*group_.legacy_)
           : std::ranges::any_of(busy, [&](auto* other) { return has_later_launch(*other); })))
    return "a launch that a related stream depends on is not fenced";
  if (last_long_ != find_last_long()) return "the newest long launch is not the one on record";
  if (queued != queued_time_) return "the queued time is not that of the pending launches";
  for (const Subset subset : kSubsets) {
    if (is_in(subset) && !places_[static_cast<size_t>(subset)]) return "a stream is missing from a list";
  }
  return std::nullopt;
}

}  // namespace hkc::cuda
