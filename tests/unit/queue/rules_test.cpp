// Each of the queue's rules, one at a time.
#include <gtest/gtest.h>

#include "tests/unit/queue/launches.h"

namespace hkc::cuda {
namespace {

using enum StreamQueue::Type;
using enum StreamQueue::Stop;

class Queue : public testing::Test {
 protected:
  void TearDown() override {
    for (const StreamQueue* each : {&legacy_, &first_, &second_, &apart_})
      EXPECT_EQ(each->broken_invariant(), std::nullopt);
  }

  Ticket launch(StreamQueue& queue, std::unique_ptr<Launch> launch, LaunchForm form = LaunchForm::variant) {
    const Ticket ticket = order_.take_ticket();
    const StreamQueue::Submission submission = queue.begin_launch(std::move(launch), ticket, form);
    return ticket;
  }
  static void copy(StreamQueue& queue) { const StreamQueue::Submission submission = queue.begin_opaque(); }
  static void finish(StreamQueue& queue) { queue.retire(queue.timeline().submitted()); }
  static void stop_and_replay_from(StreamQueue& queue, uint64_t seq) {
    for (const StreamQueue::Stop next : {published, written, reading_back}) queue.advance_stop(next);
    finish(queue);
    queue.replay_from(seq);
  }
  bool takes(const StreamQueue& queue, WorkKind kind, const void* object = nullptr) const {
    return queue.is_ready(order_.next_ticket(), kind, object);
  }
  static std::unique_ptr<OpaqueWork> use_of(const void* event, bool records) {
    return std::make_unique<OpaqueWork>(OpaqueWork{.object = event, .records_event = records});
  }

  WorkOrder order_;
  QueueGroup group_{order_};
  StreamQueue legacy_{group_, legacy};
  StreamQueue first_{group_, blocking};
  StreamQueue second_{group_, per_thread};
  StreamQueue apart_{group_, non_blocking};
};

TEST_F(Queue, HoldsOpaqueWorkBehindALongLaunchUntilItHasFinished) {
  launch(first_, long_launch());
  EXPECT_FALSE(takes(first_, WorkKind::opaque));
  EXPECT_TRUE(takes(first_, WorkKind::short_launch));
  finish(first_);
  EXPECT_TRUE(takes(first_, WorkKind::opaque));
}

TEST_F(Queue, HoldsAllWorkOfRelatedStreamsOnly) {
  launch(first_, long_launch());
  EXPECT_FALSE(takes(legacy_, WorkKind::short_launch));
  EXPECT_TRUE(takes(second_, WorkKind::opaque));
  finish(first_);
  launch(legacy_, long_launch());
  EXPECT_FALSE(takes(first_, WorkKind::short_launch));
  EXPECT_FALSE(takes(second_, WorkKind::opaque));
  EXPECT_TRUE(takes(apart_, WorkKind::opaque));
}

TEST_F(Queue, LetsNothingOvertakeHeldWork) {
  const Ticket held = first_.hold(short_launch());
  EXPECT_FALSE(takes(first_, WorkKind::short_launch));
  EXPECT_FALSE(takes(legacy_, WorkKind::opaque));
  EXPECT_TRUE(legacy_.is_behind(order_.next_ticket()));
  EXPECT_TRUE(first_.is_ready(held, WorkKind::short_launch));
}

TEST_F(Queue, KeepsTheUsesOfAnEventInOrderAndItsEndForLast) {
  const int event = 0;
  const Ticket record = first_.hold(use_of(&event, true));
  EXPECT_FALSE(takes(apart_, WorkKind::opaque, &event));
  const Ticket wait = apart_.hold(use_of(&event, false));
  EXPECT_EQ(order_.held_record(&event), record);
  EXPECT_TRUE(order_.put_off_destroy(&event, {}));

  first_.release_first_held();
  EXPECT_EQ(order_.held_record(&event), std::nullopt);
  EXPECT_TRUE(apart_.is_ready(wait, WorkKind::opaque, &event));
  EXPECT_TRUE(order_.take_due_destroys().empty());
  apart_.release_first_held();
  EXPECT_EQ(order_.take_due_destroys().size(), 1U);
  EXPECT_FALSE(order_.put_off_destroy(&event, {}));
}

TEST_F(Queue, FencesWhatOpaqueWorkDependsOn) {
  for (StreamQueue* each : {&first_, &second_, &apart_}) launch(*each, short_launch());
  copy(first_);
  EXPECT_FALSE(first_.has_freezable());
  EXPECT_TRUE(second_.has_freezable());
  copy(legacy_);
  EXPECT_FALSE(second_.has_freezable());
  EXPECT_TRUE(apart_.has_freezable());
}

TEST_F(Queue, FencesALongLaunchOnlyForWorkThatIsForced) {
  launch(first_, long_launch());
  order_.force_through(order_.next_ticket());
  ASSERT_TRUE(takes(first_, WorkKind::opaque));
  copy(first_);
  EXPECT_FALSE(first_.has_long());
}

TEST_F(Queue, FencesALaunchThatRacesAnotherThreadsCall) {
  const StreamQueue::Submission other_thread = legacy_.begin_opaque();
  EXPECT_FALSE(takes(first_, WorkKind::long_launch));
  launch(first_, short_launch());
  EXPECT_FALSE(first_.has_freezable());
}

TEST_F(Queue, TakesNothingWhileStoppedEvenIfForced) {
  launch(first_, long_launch());
  first_.advance_stop(published);
  order_.force_through(UINT64_MAX);
  EXPECT_FALSE(takes(first_, WorkKind::short_launch));
  EXPECT_FALSE(takes(legacy_, WorkKind::opaque));
  finish(first_);
  EXPECT_EQ(first_.pending().size(), 1U);
}

TEST_F(Queue, ReplaysTheStoppedLaunchAndTheSkippedOnesAheadOfHeldWork) {
  launch(first_, short_launch());
  const Ticket stopped = launch(first_, long_launch());
  const Ticket skipped = launch(first_, short_launch());
  const Ticket held = first_.hold(use_of(nullptr, false));
  stop_and_replay_from(first_, 2);

  std::vector<Ticket> tickets;
  for (const HeldWork& each : first_.held()) tickets.push_back(each.ticket);
  EXPECT_EQ(tickets, (std::vector{stopped, skipped, held}));
  EXPECT_EQ(order_.held_count(), 3U);
  EXPECT_TRUE(first_.pending().empty());
  EXPECT_TRUE(first_.held()[1].launch->may_be_long());
}

TEST_F(Queue, ForgetsALaunchThatTheDriverRefused) {
  launch(first_, long_launch());
  EXPECT_NE(first_.withdraw_launch(), nullptr);
  EXPECT_TRUE(takes(first_, WorkKind::opaque));
  EXPECT_EQ(first_.queued_time(), Clock::duration(0));
}

TEST_F(Queue, RunsShortLaunchesAsOriginalsUnlessALongOneIsAhead) {
  EXPECT_EQ(form_for(first_, *short_launch(), order_.next_ticket()), LaunchForm::original);
  EXPECT_EQ(form_for(first_, *long_launch(), order_.next_ticket()), LaunchForm::variant);
  launch(first_, long_launch());
  order_.force_through(order_.next_ticket());  // Or it might wait for the first kernel's trial.
  EXPECT_EQ(form_for(first_, *short_launch(), order_.next_ticket()), LaunchForm::variant);
}

TEST_F(Queue, PacesOriginalsUntilThatHoldsUpOtherWork) {
  while (first_.queued_time() < kMostQueuedTime) launch(first_, short_launch(), LaunchForm::original);
  EXPECT_EQ(form_for(first_, *short_launch(), order_.next_ticket()), std::nullopt);
  order_.stop_pacing_through(order_.next_ticket());
  EXPECT_EQ(form_for(first_, *short_launch(), order_.next_ticket()), LaunchForm::original);
}

TEST_F(Queue, KeepsKernelsThatMaySpinOutOfReservedRoom) {
  group_.room().begin();
  EXPECT_FALSE(takes(apart_, WorkKind::opaque_kernels));
  EXPECT_TRUE(takes(apart_, WorkKind::opaque));
  EXPECT_EQ(form_for(apart_, *launch_of(KernelKind::that_only_drains), order_.next_ticket()), std::nullopt);

  const Clock::time_point now = Clock::now();
  group_.room().update(RoomReservation::Frozen::resumed, now);
  EXPECT_FALSE(takes(apart_, WorkKind::opaque_kernels));
  group_.room().update(RoomReservation::Frozen::resumed, now + std::chrono::seconds(1));
  EXPECT_TRUE(takes(apart_, WorkKind::opaque_kernels));
}

TEST_F(Queue, NamesABrokenInvariant) {
  StreamQueue misused(group_, non_blocking);
  misused.hold(short_launch());
  launch(misused, short_launch());
  EXPECT_EQ(misused.broken_invariant(), "held work is out of order");
}

}  // namespace
}  // namespace hkc::cuda
