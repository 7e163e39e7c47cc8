#include "src/cuda/submit/waits.h"

#include "src/cuda/submit/completion.h"
#include "src/cuda/submit/waiting_work.h"

namespace hkc::cuda {
namespace {

// Waits until `done()` holds, for the work before `ticket`.
template <class Done>
void await(DeviceLock& lock, Ticket ticket, Wait wait, Done done) {
  const auto may_go_on = [&] { return !lock.is_gate_closed() && done(); };
  if (may_go_on()) return;
  if (wait == Wait::added_by_hkc) lock.order().stop_pacing_through(ticket);
  const UseCount::Use watched = lock.worker().ask_to_watch();
  WaitingWork ahead(lock.registry(), nullptr);
  while (!lock.wait_until(Clock::now() + std::chrono::seconds(1), may_go_on)) {
    if (!ahead.is_left()) {
      ahead = WaitingWork(lock.registry(), nullptr);
    } else if (wait == Wait::added_by_hkc && !lock.is_gate_closed() && Clock::now() >= ahead.deadline()) {
      lock.order().force_through(ticket);
      lock.worker().wake();
    }
  }
}

bool belongs_to(const Stream& stream, const Context* context) {
  return context == nullptr || &stream.context() == context;
}

void await_long_launches(DeviceLock& lock, const Context* context, Ticket ticket, Wait wait) {
  const auto is_in_the_way = [&](const Stream& stream) {
    return belongs_to(stream, context) &&
           (stream.may_be_taken_back() || stream.holds_before(ticket) ||
            (!lock.order().is_forced(ticket) && stream.has_long_before(ticket)));
  };
  await(lock, ticket, wait, [&] { return !lock.registry().any_stream(Subset::active, is_in_the_way); });
}

void fence_before(const Registry& registry, const Context* context, Ticket ticket) {
  registry.each_stream(Subset::active, [&](Stream& stream) {
    if (belongs_to(stream, context))
      stream.fence_through([&](const PendingLaunch& each) { return each.ticket < ticket; });
  });
}

bool has_only_short_launches(const Stream& stream) {
  return stream.has_freezable() && !stream.has_long() && !stream.is_stopped() && stream.held().empty() &&
         (stream.is_reachable() || stream.owner() == this_thread_number());
}

// Waits for them in the driver, where a freeze can end the wait, rather than fence them.
void await_short_launches(DeviceLock& lock, const std::vector<Pin>& streams) {
  for (const Pin& stream : streams) {
    if (has_only_short_launches(*stream)) wait_in_driver(lock, *stream);
    lock.pass_gate();
  }
}

std::vector<Pin> short_launches_ahead_of(Stream& stream) {
  std::vector<Pin> pins;
  const auto add = [&](StreamQueue& queue) {
    if (has_only_short_launches(Stream::of(queue))) pins.emplace_back(Stream::of(queue));
    return false;
  };
  add(stream);
  stream.any_related(add);
  return pins;
}

}  // namespace

void take_turn(DeviceLock& lock, Stream& stream, Wait wait, WorkKind kind, const void* object) {
  if (wait == Wait::like_driver) await_short_launches(lock, short_launches_ahead_of(stream));
  if (stream.is_ready(lock.order().next_ticket(), kind, object)) return;
  const Ticket ticket = stream.hold_place(object);
  await(lock, ticket, wait, [&] { return stream.is_ready(ticket, kind, object); });
  stream.release_first_held();
  lock.announce();
}

void await_held(DeviceLock& lock, Stream& stream, Wait wait) {
  const Ticket ticket = lock.order().next_ticket();
  await(lock, ticket, wait, [&] { return !stream.is_behind(ticket); });
}

void await_held(DeviceLock& lock, Context& context) {
  const Ticket ticket = lock.order().next_ticket();
  const auto is_behind = [&](const Stream& stream) {
    return stream.is_stopped() || stream.holds_before(ticket);
  };
  await(lock, ticket, Wait::like_driver, [&] { return !any_stream_of(context, Subset::active, is_behind); });
}

void await_held_uses(DeviceLock& lock, const void* object, Ticket ticket, Wait wait) {
  await(lock, ticket, wait, [&] { return !lock.order().has_held_use_before(object, ticket); });
}

void settle(DeviceLock& lock, const Context* context) {
  const Ticket ticket = lock.order().take_ticket();
  await_long_launches(lock, context, ticket, Wait::added_by_hkc);
  fence_before(lock.registry(), context, ticket);
}

void drain(DeviceLock& lock, const Context* context) {
  const Ticket ticket = lock.order().take_ticket();
  await_long_launches(lock, context, ticket, Wait::like_driver);
  await_short_launches(lock, lock.registry().pin_streams(Subset::active, [&](const Stream& each) {
    return belongs_to(each, context) && has_only_short_launches(each);
  }));
  // If a freeze ended that wait, the launches are back, and now count as long.
  await_long_launches(lock, context, ticket, Wait::like_driver);
  fence_before(lock.registry(), context, ticket);
}

}  // namespace hkc::cuda
