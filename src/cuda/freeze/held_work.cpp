#include "src/cuda/freeze/held_work.h"

#include "src/cuda/queue/pacing.h"
#include "src/cuda/submit/stand_in.h"
#include "src/cuda/submit/submit.h"

namespace hkc::cuda {
namespace {

// A full queue would block us in the driver, while the stream may be waiting for another that we have
// yet to resume.
bool may_block_worker(const DeviceLock& lock, const Stream& stream) {
  constexpr uint64_t kMostOutstanding = 256;
  return stream.timeline().outstanding() >= kMostOutstanding &&
         !lock.order().is_forced(stream.held().front().ticket) &&
         lock.registry().any_stream(Subset::active, [&](const Stream& other) {
           return &other != &stream && (other.may_be_taken_back() || other.next_replay() != nullptr);
         });
}

bool submit_held_opaque(DeviceLock& lock, Stream& stream, HeldWork& held) {
  if (!stream.is_ready(held.ticket, kind_of(*held.opaque), held.object)) return false;
  const CUresult result = submit(lock, stream, *held.opaque);
  if (result != CUDA_SUCCESS) stream.context().defer(result);
  return true;
}

bool submit_held_launch(DeviceLock& lock, Stream& stream, HeldWork& held) {
  held.launch->judge_length();  // The kernel may have proved short meanwhile.
  const std::optional<LaunchForm> form = form_for(stream, *held.launch, held.ticket);
  if (!form) return false;
  CUresult result = submit(lock, stream, held.launch, held.ticket, *form);
  // The app may have lowered the original's limits since it asked for this launch.
  if (result != CUDA_SUCCESS && form == LaunchForm::original && !stream.is_stopped())
    result = submit(lock, stream, held.launch, held.ticket, LaunchForm::variant);
  if (result == CUDA_SUCCESS) return true;
  stream.context().defer(result);
  // The app was told that its launch had succeeded, and perhaps half of it has run.
  if (held.launch->is_replay() && !is_sticky(result)) {
    fail(lock.in_driver([&] {
      return error("can't resume {}: {}", demangle(held.launch->kernel().name()),
                   driver::result_name(result));
    }));
  }
  return true;
}

// The newest ticket that is held only for the sake of an order that the app has not asked for, or 0.
Ticket last_behind_unasked_order(const DeviceLock& lock) {
  const WorkOrder& order = lock.order();
  Ticket last = 0;
  if (!order.has_held_uses()) return last;
  lock.registry().each_stream(Subset::active, [&](const Stream& stream) {
    if (stream.held().empty()) return;
    const HeldWork& first = stream.held().front();
    if (first.opaque && order.has_held_use_before(first.object, first.ticket) &&
        (first.opaque->records_event || !order.held_record(first.object))) {
      last = std::max(last, first.ticket);
    }
  });
  return last;
}

}  // namespace

bool submit_first_held(DeviceLock& lock, Stream& stream) {
  const auto is_freezing = [&] { return lock.freeze().is(Phase::freezing); };
  if (is_freezing() || stream.held().empty() || stream.held().front().is_placeholder()) return false;
  if (may_block_worker(lock, stream)) return poll(lock, stream);
  if (!divert(lock, stream) || is_freezing()) return false;
  HeldWork& first = stream.first_held();
  if (!(first.opaque ? submit_held_opaque(lock, stream, first) : submit_held_launch(lock, stream, first)))
    return false;
  stream.release_first_held();
  lock.announce();
  return true;
}

void UnaskedOrderWatch::update(const DeviceLock& lock) {
  const Ticket ticket = last_behind_unasked_order(lock);
  lock.order().stop_pacing_through(ticket);
  if (ticket == 0 || !lock.freeze().lets_work_go_on()) {
    ahead_.reset();
  } else if (!ahead_ || !ahead_->is_left()) {
    ahead_.emplace(lock.registry(), nullptr);
  } else if (Clock::now() >= ahead_->deadline()) {
    lock.order().force_through(ticket);
  }
}

}  // namespace hkc::cuda
