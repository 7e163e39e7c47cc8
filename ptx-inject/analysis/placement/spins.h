// Where it is safe to add a barrier or a vote to a kernel whose threads spin.
//
// A thread that spins may be waiting, through any number of other CTAs, for a store by its own neighbour. A
// barrier or a vote that held that neighbour back until the spinner came would hang the kernel.
#pragma once

#include <vector>

#include "ptx-inject/analysis/placement/site.h"

namespace hkc::ptx {

class SpinLoops {
 public:
  SpinLoops(const Program& program, const Registers& registers);

  // Whether only another thread's store may end the loop, or nothing at all.
  bool may_wait(LoopId loop) const { return may_wait_[loop]; }
  // At the start of a block that all threads come to.
  bool may_add_barrier(BlockId block) const;
  // Between the trips of a loop that all of `group` make.
  bool may_add_vote(LoopId loop, Group group) const;

 private:
  const Flow& flow_;
  std::vector<bool> may_wait_;
  // The blocks that a thread may have ended while another of its CTA, or of its warp, still spins.
  std::vector<bool> ahead_of_cta_;
  std::vector<bool> ahead_of_warp_;
  std::vector<bool> may_store_;  // From the start of a block, before the next barrier.
};

}  // namespace hkc::ptx
