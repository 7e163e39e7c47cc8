// HKC_REHEARSE: a trial checkpoint, early enough for its failure to be cheap.
#pragma once

#include <atomic>
#include <chrono>
#include <string>

namespace hkc::checkpoint {

class Rehearsal {
 public:
  using Clock = std::chrono::steady_clock;

  Rehearsal();

  Clock::time_point deadline() const { return deadline_; }
  // True shortly after the start, and again shortly after CUDA's first use if that comes later. A process
  // that has children first gives them time to turn out to be the real program.
  bool take_if_due(bool uses_cuda, bool may_be_wrapper);

  // Reads the trial's image back, and says how that went.
  static void check(const std::string& image);
  // For any thread.
  void report_if_missed() const;

 private:
  const bool wanted_;
  const Clock::time_point start_ = Clock::now();
  Clock::time_point deadline_ = Clock::time_point::max();
  bool saw_cuda_ = false;
  std::atomic<bool> owed_{false};
};

}  // namespace hkc::checkpoint
