#include "src/cuda/order.h"

#include <algorithm>

#include "src/cuda/completion.h"
#include "src/cuda/waiting_work.h"

namespace hkc::cuda {
namespace {

constexpr size_t kMostHeld = 4096;  // For each stream.

bool uses_before(const void* object, uint64_t ticket) {
  const auto& uses = ledger().held_uses;
  if (object == nullptr || uses.empty()) return false;
  const auto found = uses.find(object);
  return found != uses.end() && found->second.tickets.front() < ticket;
}

// Has the worker watch the device until `done()` holds, with the gate open.
template <class Done>
void await(Section& section, uint64_t ticket, Wait wait, Done done) {
  Ledger& state = ledger();
  const auto may_go_on = [&] { return !state.gate.closed && done(); };
  if (may_go_on()) return;
  if (wait == Wait::of_our_own) state.unpaced_through = std::max(state.unpaced_through, ticket);
  ++state.waiters;
  state.wake_worker();
  std::optional<WaitingWork> ahead(std::in_place, nullptr);
  while (!section.wait_until(Clock::now() + std::chrono::seconds(1), may_go_on)) {
    if (!ahead->is_left()) {
      ahead.emplace(nullptr);
    } else if (wait == Wait::of_our_own && !state.gate.closed && Clock::now() >= ahead->deadline()) {
      state.forced_through = std::max(state.forced_through, ticket);
      state.wake_worker();
    }
  }
  --state.waiters;
}

bool is_in(const Stream& stream, const Context* context) {
  return context == nullptr || stream.context == context;
}

bool has_long_before(const Stream& stream, uint64_t ticket) {
  return stream.has_long() &&
         std::any_of(stream.pending.begin(), stream.pending.end(), [&](const auto& launch) {
           return launch->may_be_long && launch->seq >= stream.fence && launch->ticket < ticket;
         });
}

void await_settled(Section& section, const Context* context, uint64_t ticket, Wait wait) {
  Ledger& state = ledger();
  await(section, ticket, wait, [&] {
    return !state.any_stream(&Context::in_play, [&](const Stream& stream) {
      return is_in(stream, context) && (stream.is_in_flux() || stream.holds_before(ticket) ||
                                        (ticket > state.forced_through && has_long_before(stream, ticket)));
    });
  });
}

void fence_before(const Context* context, uint64_t ticket) {
  ledger().any_stream(&Context::in_play, [&](Stream& stream) {
    if (!is_in(stream, context)) return false;
    for (const auto& launch : stream.pending) {
      if (launch->ticket < ticket) stream.fence = std::max(stream.fence, launch->seq + 1);
    }
    return false;
  });
}

bool has_only_short(const Stream& stream) {
  return stream.has_freezable() && !stream.has_long() && !stream.stopped() && stream.held.empty() &&
         (stream.reachable() || is_own_per_thread(stream));
}

// Waits for them in the driver, where a freeze can end the wait, rather than fence them.
template <class Wanted>
void outwait_short_launches(Section& section, Wanted wanted) {
  for (const Pin& stream : ledger().pin_streams(&Context::in_play, wanted)) {
    if (has_only_short(*stream)) outwait(section, *stream);
    section.pass();
  }
}

}  // namespace

bool is_ready(const Stream& stream, uint64_t ticket, Work work, const void* object) {
  if (stream.is_in_flux() || stream.holds_before(ticket) || uses_before(object, ticket)) return false;
  const bool is_opaque = work == Work::opaque || work == Work::unseen;
  if (!is_opaque && stream.launching) return false;
  const bool protect = ticket > ledger().forced_through;
  if (protect && work == Work::unseen && stream.context->kept_room) return false;
  // A launch that races another thread's call may reach the driver first, so it would have to be fenced.
  const bool must_not_race = (protect && work == Work::long_launch) || work == Work::seated_launch;
  if (protect && is_opaque && stream.has_long()) return false;
  if (must_not_race && stream.submitting > 0) return false;
  return !any_related(stream, [&](const Stream& other) {
    return other.is_in_flux() || other.holds_before(ticket) || (protect && other.has_long()) ||
           (must_not_race && other.submitting > 0);
  });
}

void poll_launches_ahead(Section& section, Stream& stream) {
  if (!stream.held.empty()) return;
  std::vector<Pin> ahead;
  if (!stream.pending.empty()) ahead.emplace_back(stream);
  any_related(stream, [&](Stream& other) {
    if (other.has_long()) ahead.emplace_back(other);
    return false;
  });
  for (const Pin& each : ahead) {
    poll(section, *each);
    section.pass();
  }
}

bool can_hold(const Stream& stream) {
  return stream.held.size() < kMostHeld && !stream.context->capturing &&
         ledger().phase != Ledger::Phase::over;
}

void hold(Section& section, Stream& stream, Held work) {
  Ledger& state = ledger();
  work.ticket = state.next_ticket++;
  if (work.launch) work.launch->ticket = work.ticket;
  if (work.object != nullptr) {
    HeldUses& uses = state.held_uses[work.object];
    uses.tickets.push_back(work.ticket);
    if (work.opaque && work.opaque->records_event) uses.last_record = work.ticket;
  }
  const bool for_worker = !work.is_place();
  stream.held.push_back(std::move(work));
  stream.context->in_play.add(stream);
  ++state.held_count;
  // The worker goes on in the stand-in, from a marker that only this thread can record.
  if (for_worker) mark_to_end(section, stream);
  if (stream.held.size() == 1) state.wake_worker();
}

void pop_held(Stream& stream) {
  Ledger& state = ledger();
  if (const void* object = stream.held.front().object) {
    HeldUses& uses = state.held_uses.at(object);
    uses.tickets.pop_front();
    if (uses.tickets.empty()) {
      if (uses.destroy) state.overdue_destroys.push_back(*uses.destroy);
      state.held_uses.erase(object);
    }
  }
  stream.held.pop_front();
  --state.held_count;
  state.gate.changed.notify_all();
}

void take_turn(Section& section, Stream& stream, Wait wait, Work work, const void* object) {
  Ledger& state = ledger();
  if (wait == Wait::as_driver_would && (has_only_short(stream) || any_related(stream, has_only_short))) {
    outwait_short_launches(section, [&](const Stream& each) { return is_same_or_related(stream, each); });
  }
  if (is_ready(stream, state.next_ticket, work, object)) return;
  const uint64_t ticket = state.next_ticket;
  hold(section, stream, {.object = object});
  await(section, ticket, wait, [&] { return is_ready(stream, ticket, work, object); });
  pop_held(stream);
}

bool has_held_record(const void* event) {
  const auto uses = ledger().held_uses.find(event);
  return uses != ledger().held_uses.end() && uses->second.last_record >= uses->second.tickets.front();
}

uint64_t last_ticket_behind_reuse() {
  uint64_t last = 0;
  ledger().any_stream(&Context::in_play, [&](const Stream& stream) {
    const Held* front = stream.held.empty() ? nullptr : &stream.held.front();
    const bool reuses = front != nullptr && front->opaque && uses_before(front->object, front->ticket);
    if (reuses && (front->opaque->records_event || !has_held_record(front->object)))
      last = std::max(last, front->ticket);
    return false;
  });
  return last;
}

bool is_behind(const Stream& stream, uint64_t ticket) {
  const auto lacks = [&](const Stream& each) { return each.stopped() || each.holds_before(ticket); };
  return lacks(stream) || (stream.type == Stream::Type::legacy && any_related(stream, lacks));
}

void await_held(Section& section, Stream& stream, Wait wait) {
  const uint64_t ticket = ledger().next_ticket;
  await(section, ticket, wait, [&] { return !is_behind(stream, ticket); });
}

void await_held(Section& section, const Context& context) {
  const uint64_t ticket = ledger().next_ticket;
  await(section, ticket, Wait::as_driver_would, [&] {
    return !ledger().any_stream(&Context::in_play, [&](const Stream& stream) {
      return stream.context == &context && (stream.stopped() || stream.holds_before(ticket));
    });
  });
}

void await_held_uses(Section& section, const void* object, uint64_t ticket, Wait wait) {
  await(section, ticket, wait, [&] { return !uses_before(object, ticket); });
}

void settle(Section& section, const Context* context, Wait wait) {
  const uint64_t ticket = ledger().next_ticket++;
  await_settled(section, context, ticket, wait);
  fence_before(context, ticket);
}

bool all_is_settled() {
  const auto is_unsettled = [](const Stream& each) { return each.stopped() || each.has_freezable(); };
  return !ledger().gate.closed && ledger().held_count == 0 &&
         !ledger().any_stream(&Context::in_play, is_unsettled);
}

void finish(Section& section, const Context* context) {
  if (all_is_settled()) return;
  const uint64_t ticket = ledger().next_ticket++;
  await_settled(section, context, ticket, Wait::as_driver_would);
  outwait_short_launches(section,
                         [&](const Stream& each) { return is_in(each, context) && has_only_short(each); });
  // If a freeze ended that wait, the launches are back, and now count as long.
  await_settled(section, context, ticket, Wait::as_driver_would);
  fence_before(context, ticket);
}

}  // namespace hkc::cuda
