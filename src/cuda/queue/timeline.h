// Counts the operations that the driver has been given in one stream, and how many it has finished.
#pragma once

#include <algorithm>

#include "src/cuda/queue/work.h"

namespace hkc::cuda {

// The newest operations that may be waiting for something other than the work before them; 0 for none.
struct WaitingOps {
  uint64_t known = 0;       // A spinning kernel, a host function, a wait for a value.
  uint64_t unanalysed = 0;  // A graph, or a kernel without variants.

  uint64_t newest() const { return std::max(known, unanalysed); }
};

class Timeline {
 public:
  uint64_t begun() const { return begun_; }
  // All up to here has reached the driver, so what the driver says of the stream from now on covers it.
  const Position& submitted() const { return submitted_; }
  bool has_finished(uint64_t op) const { return op <= finished_; }
  uint64_t outstanding() const { return begun_ - finished_; }
  // Whether some call is on its way to the driver.
  bool is_submitting() const { return calls_ > 0; }

  const WaitingOps& waiting_ops() const { return waiting_; }
  // The most CTAs that an unfinished kernel which we have not analysed may have.
  uint64_t unanalysed_ctas() const { return has_finished(waiting_.unanalysed) ? 0 : unanalysed_ctas_; }

  void begin(bool may_wait, uint64_t unanalysed_ctas) {
    ++calls_;
    ++begun_;
    if (may_wait) waiting_.known = begun_;
    if (unanalysed_ctas == 0) return;
    unanalysed_ctas_ = std::max(unanalysed_ctas, this->unanalysed_ctas());
    waiting_.unanalysed = begun_;
  }
  // Calls that overlap may reach the driver in any order, so none counts until all have returned.
  void end() {
    if (--calls_ == 0) submitted_.ops = begun_;
  }
  void note_launched(uint64_t seq) { submitted_.seq = seq; }
  void finish_through(uint64_t op) { finished_ = std::max(finished_, op); }

 private:
  int calls_ = 0;
  uint64_t begun_ = 0;
  Position submitted_;
  uint64_t finished_ = 0;
  WaitingOps waiting_;
  uint64_t unanalysed_ctas_ = 0;
};

}  // namespace hkc::cuda
