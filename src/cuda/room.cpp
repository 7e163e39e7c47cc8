#include "src/cuda/room.h"

#include <algorithm>

#include "src/cuda/stop.h"

namespace hkc::cuda {
namespace {

// The driver does not tell when a launch has started. In a stream that was at rest it takes microseconds.
constexpr std::chrono::milliseconds kTimeToStart{100};
// A stream that is not back by then may itself be waiting for the work that is kept out.
constexpr std::chrono::seconds kLongestKept{2};

// The CTAs that `stream` may have on the GPU at once, of kernels that may spin and would not stop.
uint64_t spinning_ctas(const Stream& stream) {
  if (!stream.is_running() || !stream.may_be_stuck()) return 0;
  uint64_t most = stream.ops_finished < stream.last_unseen_op ? stream.unseen_ctas : 0;
  for (const std::unique_ptr<Launch>& launch : stream.pending) {
    if (launch->kernel->may_spin() || (launch->kernel->may_wait() && launch->seq < stream.fence))
      most = std::max(most, launch->physical_ctas());
  }
  return most;
}

// One multiprocessor is enough for a kernel whose CTAs wait for nobody.
bool leaves_room(Context& context) {
  uint64_t all = 0;
  context.may_be_stuck.each([&](const Stream& stream) { all += spinning_ctas(stream); });
  return !context.in_play.any([&](const Stream& stream) {
    return is_worth_stopping(stream) && all - spinning_ctas(stream) >= context.limits.multiprocessors;
  });
}

// Kernels that wait see to their places themselves (seating.h).
bool has_yet_to_resume(const Stream& stream) {
  const Launch* next = stream.held.empty() ? nullptr : stream.held.front().launch.get();
  return stream.stopped() ||
         (next != nullptr && next->replayed && !next->kernel->may_wait() && stream.pending.empty());
}

}  // namespace

bool stop_leaves_room() {
  return std::ranges::all_of(ledger().contexts, [](const auto& context) { return leaves_room(*context); });
}

void watch_kept_room(Context& context) {
  KeptRoom& kept = *context.kept_room;
  const Clock::time_point now = Clock::now();
  if (!kept.until) kept.until = now + kLongestKept;
  if (!context.in_play.any(has_yet_to_resume)) {
    const bool any_resumed = context.in_play.any([](const Stream& stream) { return stream.has_long(); });
    kept.until = any_resumed ? std::min(*kept.until, now + kTimeToStart) : now;
  }
  if (now < *kept.until) return;
  context.kept_room.reset();
  ledger().gate.changed.notify_all();
}

}  // namespace hkc::cuda
