// Where an app thread waits in its hook for the queue's rules. The worker watches the device meanwhile.
// Each of these returns with the gate open.
#pragma once

#include "src/cuda/registry/device_lock.h"

namespace hkc::cuda {

enum class Wait {
  // The driver would have blocked here too.
  like_driver,
  // It would not, so the app may still owe something to the work ahead. If some of that can wait for the host
  // and does not end soon, the work behind it is forced (WorkOrder::force_through).
  added_by_hkc,
};

// Waits in line until the caller may submit opaque work to `stream`.
void take_turn(DeviceLock& lock, Stream& stream, Wait wait, WorkKind kind = WorkKind::opaque,
               const void* object = nullptr);

// Waits until the driver has all that the app has so far asked of `stream`, or of `context`.
void await_held(DeviceLock& lock, Stream& stream, Wait wait);
void await_held(DeviceLock& lock, Context& context);
// The same for the uses of an event or a graph before `ticket`.
void await_held_uses(DeviceLock& lock, const void* object, Ticket ticket, Wait wait);

// Waits until all that the app has so far asked of `context` (of every context, if null) is submitted and
// sure to run to its end. Launches that may be long are waited for, and the others are fenced.
void settle(DeviceLock& lock, const Context* context);
// The same, for a call that would wait in the driver. It waits for short launches too, which so stay
// freezable.
void drain(DeviceLock& lock, const Context* context);

}  // namespace hkc::cuda
