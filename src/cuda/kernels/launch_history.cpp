#include "src/cuda/kernels/launch_history.h"

#include <algorithm>
#include <utility>

namespace hkc::cuda {
namespace {

constexpr std::chrono::microseconds kShortestLaunch{1};

bool took_long(const FinishedBatch& batch) { return batch.elapsed > batch.launches * kLongLaunch; }

}  // namespace

bool LaunchHistory::note_device_writes(uint64_t count) {
  return std::exchange(device_writes_, count) != count;
}

void LaunchHistory::start_timing() {
  if (timed_launches_++ == 0) trial_end_ = Clock::now() + kShortLaunch;
}

void LaunchHistory::note_timed(const LengthEstimate::Inputs& launch, const FinishedBatch& batch) {
  if (took_long(batch)) length_.was_long();
  last_was_long_ = batch.elapsed >= kShortLaunch;
  if (last_was_long_) return;
  length_.was_short(launch);
  trial_end_ = Clock::now() + kShortLaunch;
}

void LaunchHistory::note_untimed(const FinishedBatch& batch) {
  if (took_long(batch)) length_.was_wrong();
}

void LaunchHistory::note_time(Clock::duration expected, const FinishedBatch& batch) {
  if (!batch.all_looked_short && batch.elapsed >= kShortLaunch) return;
  const double share = static_cast<double>(expected.count()) / static_cast<double>(batch.expected.count());
  usual_time_ = std::clamp<Clock::duration>(
      std::chrono::duration_cast<Clock::duration>(batch.elapsed * share), kShortestLaunch, kShortLaunch);
}

}  // namespace hkc::cuda
