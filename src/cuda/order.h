// When work may go to the driver. To the driver a frozen kernel has finished, so the rule is that nothing is
// submitted unless all that it depends on either skips along with it or is sure to run to its end.
//
// Submitting opaque work therefore fences the launches before it, which then can't be stopped. To keep a
// launch that may be long freezable, the work behind it is held, or waits in its hook, until it has finished.
#pragma once

#include "src/cuda/ledger.h"

namespace hkc::cuda {

// `unseen` is opaque work that runs kernels.
enum class Work { opaque, unseen, short_launch, long_launch, seated_launch };

// Whether work with this ticket may be submitted to `stream` now.
bool is_ready(const Stream& stream, uint64_t ticket, Work work, const void* object = nullptr);
inline Work work_of(const Opaque& work) { return work.ctas > 0 ? Work::unseen : Work::opaque; }
// Asks the driver about the launches that are in the way of new work. Returns with the gate open.
void poll_launches_ahead(Section& section, Stream& stream);

// Whether nothing at all is in the way of new work. This is the usual case, and cheap to tell.
inline bool is_clear(const Stream& stream) {
  const auto in_the_way = [](const Stream& each) { return each.stopped() || each.has_long(); };
  return ledger().held_count == 0 && !stream.diverted && !in_the_way(stream) &&
         !any_related(stream, in_the_way);
}

// Whether there is room to hold more, and `stream` allows it.
bool can_hold(const Stream& stream);
// Gives `work` its ticket and queues it for the worker. The stream's context must be current.
void hold(Section& section, Stream& stream, Held work);
void pop_held(Stream& stream);

enum class Wait {
  // The driver would have blocked here too.
  as_driver_would,
  // It would not, so the app may still owe something to the work ahead. If some of that can wait for the host
  // and does not end soon, we stop protecting the long launches behind it.
  of_our_own,
};

// Waits in line until the caller may submit opaque work to `stream`.
void take_turn(Section& section, Stream& stream, Wait wait, Work work = Work::opaque,
               const void* object = nullptr);

bool has_held_record(const void* event);

// A use of an event or a graph is held until the earlier ones are submitted. The app has asked for that order
// only from a record to a wait, so in other cases the earlier use may be waiting for the later. The newest
// ticket that is so held, or 0.
uint64_t last_ticket_behind_reuse();

// Whether the driver lacks some of what a wait for `stream` covers, of the work before `ticket`.
bool is_behind(const Stream& stream, uint64_t ticket);

// Waits until nothing is held for `stream` that the app has asked for so far.
void await_held(Section& section, Stream& stream, Wait wait);
void await_held(Section& section, const Context& context);
// The same for the uses of an event or a graph before `ticket`.
void await_held_uses(Section& section, const void* object, uint64_t ticket, Wait wait);

// Waits until all that the app has asked of `context` so far (of every context, if null) is submitted and
// sure to run to its end.
void settle(Section& section, const Context* context, Wait wait = Wait::of_our_own);
// The same, for a call that would wait in the driver: even launches that look short stay freezable.
void finish(Section& section, const Context* context);
// Whether neither of those has anything to do, for any context.
bool all_is_settled();

}  // namespace hkc::cuda
