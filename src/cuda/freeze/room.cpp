#include "src/cuda/freeze/room.h"

#include <algorithm>
#include <functional>

#include "src/cuda/freeze/stop.h"

namespace hkc::cuda {
namespace {

// The CTAs that `stream` may have on the GPU at once, of kernels that may spin and would not stop.
uint64_t spinning_ctas(const Stream& stream) {
  if (!stream.is_running() || !stream.is_in(Subset::may_stick)) return 0;
  uint64_t most = stream.timeline().unanalysed_ctas();
  for (const PendingLaunch& each : stream.pending()) {
    const Kernel& kernel = each.launch->kernel();
    if (kernel.may_spin() || (kernel.may_wait() && !stream.is_freezable(each)))
      most = std::max(most, each.launch->ctas_left());
  }
  return most;
}

// How many such CTAs of other streams could keep `stream` from resuming. One multiprocessor is enough for a
// kernel whose CTAs wait for nobody, but a cooperative launch may need every place.
uint64_t ctas_that_crowd_out(const Stream& stream) {
  const auto cooperates = [](const PendingLaunch& each) { return each.launch->kernel().stops_as_grid(); };
  return std::ranges::any_of(stream.pending(), cooperates) ? 1 : stream.context().limits().multiprocessors;
}

bool leaves_room(Context& context) {
  uint64_t all = 0;
  each_stream_of(context, Subset::may_stick, [&](const Stream& stream) { all += spinning_ctas(stream); });
  return !any_stream_of(context, Subset::active, [&](const Stream& stream) {
    return is_worth_stopping(stream) && all - spinning_ctas(stream) >= ctas_that_crowd_out(stream);
  });
}

// Kernels that wait see to their places themselves (queue/seating.h).
bool has_yet_to_resume(const Stream& stream) {
  const Launch* next = stream.next_replay();
  return stream.is_stopped() || (next != nullptr && !next->kernel().may_wait() && stream.pending().empty());
}

}  // namespace

bool stop_leaves_room(const Registry& registry) {
  return std::ranges::all_of(registry.contexts(), [](const auto& context) { return leaves_room(*context); });
}

void update_room_reservation(Context& context) {
  using enum RoomReservation::Frozen;
  const bool any_waiting = any_stream_of(context, Subset::active, has_yet_to_resume);
  const bool any_running = any_stream_of(context, Subset::active, std::mem_fn(&Stream::has_long));
  context.queues().room().update(any_waiting   ? not_yet_resumed
                                 : any_running ? resumed
                                               : finished,
                                 Clock::now());
}

}  // namespace hkc::cuda
