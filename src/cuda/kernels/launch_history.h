// What a kernel's launches have taken so far.
//
// A launch that does not look short is timed. While the answer may yet prove the kernel short, the kernel is
// on trial, and its later launches wait for the verdict so that they can run as originals.
#pragma once

#include "src/cuda/kernels/clock.h"
#include "src/cuda/kernels/length.h"

namespace hkc::cuda {

// Launches of one stream that were all found finished at once.
struct FinishedBatch {
  uint64_t launches = 0;
  // It covers any idle time around them too, so it can prove them short but only hint that one was long.
  Clock::duration elapsed{0};
  Clock::duration expected{0};
  bool all_looked_short = true;
};

class LaunchHistory {
 public:
  LaunchHistory() = default;
  explicit LaunchHistory(const ptx::FreezePlan& plan) : length_(plan) {}

  bool may_be_long(const LengthEstimate::Inputs& launch) const { return length_.may_be_long(launch); }
  // What a short launch takes.
  Clock::duration usual_time() const { return usual_time_; }
  unsigned timed_launches() const { return timed_launches_; }
  bool is_on_trial() const { return timed_launches_ > 0 && !last_was_long_ && Clock::now() < trial_end_; }

  // At each launch. Returns whether the app's count of writes to the device has risen since the last.
  bool note_device_writes(uint64_t count);

  void start_timing();
  void stop_timing() { --timed_launches_; }
  void note_timed(const LengthEstimate::Inputs& launch, const FinishedBatch& batch);
  // For a launch that looked short, and so was not timed.
  void note_untimed(const FinishedBatch& batch);
  // For any launch. Its share of the batch's time is taken to be what was `expected` of it.
  void note_time(Clock::duration expected, const FinishedBatch& batch);
  void note_frozen_part_way() { length_.was_long(); }

 private:
  LengthEstimate length_;
  // At first, a driver's whole queue of its launches counts as little.
  Clock::duration usual_time_ = std::chrono::microseconds(250);
  uint64_t device_writes_ = 0;
  unsigned timed_launches_ = 0;
  bool last_was_long_ = false;
  Clock::time_point trial_end_;
};

}  // namespace hkc::cuda
