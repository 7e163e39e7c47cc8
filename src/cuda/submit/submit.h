// Handing work to the driver, or holding it, as the queue's rules say. The stream's context must be current.
#pragma once

#include "src/cuda/submit/completion.h"
#include "src/cuda/submit/waits.h"

namespace hkc::cuda {

// These two need StreamQueue::is_ready(). On success the stream has taken `launch`.
CUresult submit(DeviceLock& lock, Stream& stream, OpaqueWork& work);
CUresult submit(DeviceLock& lock, Stream& stream, std::unique_ptr<Launch>& launch, Ticket ticket,
                LaunchForm form);

// Asks the driver about the launches that are in the way of new work. Returns with the gate open.
void poll_launches_ahead(DeviceLock& lock, Stream& stream);

bool can_hold(const DeviceLock& lock, const Stream& stream);

// Leaves a Launch or an OpaqueWork for the worker to submit.
template <class Work>
void hold(DeviceLock& lock, Stream& stream, std::unique_ptr<Work> work) {
  stream.hold(std::move(work));
  // The worker goes on in the stand-in, from a marker that only this thread can record.
  mark_to_end(lock, stream);
  if (stream.held().size() == 1) lock.worker().wake();
}

// Submits `work` in its turn, waiting for that if need be.
CUresult submit_in_turn(DeviceLock& lock, Stream& stream, OpaqueWork& work, Wait wait);

// The same without waiting, if `make_holdable()` can make `work` independent of the caller's memory, and is
// sure that the driver will take it. That runs only when the work is about to be held, and may drop the lock.
template <class MakeHoldable>
CUresult submit_or_hold(DeviceLock& lock, Stream& stream, OpaqueWork& work, MakeHoldable make_holdable) {
  const Pin pin(stream);
  const auto is_ready = [&] {
    return stream.is_ready(lock.order().next_ticket(), kind_of(work), work.object);
  };
  if (!is_ready()) poll_launches_ahead(lock, stream);
  // The worker could not name the caller's per-thread stream in a call that has no stream argument.
  const bool is_movable = stream.type() != Stream::Type::per_thread || work.call.has(arg::stream);
  if (is_ready() || !is_movable || !make_holdable() || !can_hold(lock, stream))
    return submit_in_turn(lock, stream, work, Wait::added_by_hkc);
  hold(lock, stream, std::make_unique<OpaqueWork>(std::move(work)));
  return CUDA_SUCCESS;
}

}  // namespace hkc::cuda
