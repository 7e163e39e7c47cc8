// HKC_REHEARSE: a trial checkpoint, late enough to mean something and early enough for its failure to be
// cheap.
#pragma once

#include <atomic>
#include <chrono>
#include <string>

#include "src/checkpoint/requests/stride.h"

namespace hkc::checkpoint {

class Rehearsal {
 public:
  using Clock = std::chrono::steady_clock;

  Rehearsal();

  Clock::time_point deadline() const { return deadline_; }
  // True once the job is in its stride, and again when it has changed and found a new one.
  bool take_if_due(bool uses_cuda);

  // Reads the trial's image back, and says how that went.
  static void check(const std::string& image);
  // For any thread.
  void report_if_missed() const;

 private:
  const Clock::time_point start_ = Clock::now();
  Clock::time_point deadline_ = Clock::time_point::max();
  Stride stride_;
  unsigned taken_ = 0;
  std::atomic<bool> owed_{false};
};

}  // namespace hkc::checkpoint
