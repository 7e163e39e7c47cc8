// Runs a launch: decides which CTAs are resident, and which warp has the next turn.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "softgpu/engine/fault.h"
#include "softgpu/engine/run/grid.h"
#include "softgpu/engine/run/resident_cta.h"

namespace softgpu {

class Scheduler {
 public:
  Scheduler(const Kernel& kernel, LaunchConfig config);

  LaunchState step(u64 budget);
  void set_room(u64 ctas) { room_ = std::max<u64>(ctas, 1); }
  bool flip_register(u64 lane, u64 bit);
  LaunchState state() const { return state_; }
  const Trap& trap() const { return trap_; }
  const Counters& counters() const { return grid_.counters; }

 private:
  void choose_order();
  void run(u64 end);
  bool may_start_cta(size_t others) const;
  void start(ResidentCta& cta);
  void admit_ctas();
  void begin_turn();
  void end_turn();
  void record(const Fault& fault);

  Grid grid_;
  LaunchState state_ = LaunchState::kRunning;
  Trap trap_;

  // The CTAs start `stride_` apart, modulo the size of the grid, with which it has no factor in common.
  u64 next_cta_ = 0;
  u64 stride_ = 1;
  u64 room_;
  std::vector<std::unique_ptr<ResidentCta>> resident_;
  size_t cta_ = 0;  // Whose turn it is.
  u32 turns_left_to_cta_ = 0;
  Warp* warp_ = nullptr;  // Null between turns.
};

}  // namespace softgpu
