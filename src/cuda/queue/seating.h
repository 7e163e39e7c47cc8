// Resuming a kernel whose CTAs wait for each other.
//
// They count on all that have started being resident, but the GPU may have less room than when they stopped.
// Those that got in could then spin for ever. So until each has had its place on the GPU, its seat, the
// launch is stopped now and again, and those that were left out go first. Nothing is queued behind it
// meanwhile.
#pragma once

#include <optional>
#include <vector>

#include "src/cuda/kernels/clock.h"
#include "src/cuda/memory/cta_arrays.h"

namespace hkc::cuda {

// One turn of a resumed launch, of whose CTAs some that had started have yet to start again.
class Seating {
 public:
  // The first `seats` items of the work list in `arrays` have to start.
  Seating(CtaArrays arrays, uint32_t seats) : arrays_(std::move(arrays)), seats_(seats) {}

  // Looks at which have started.
  void update();
  // These start in order.
  uint32_t seated() const { return seated_; }
  bool is_complete() const { return seated_ == seats_; }

  bool is_turn_over() const;
  void restart_turn() { turn_began_ = Clock::now(); }

 private:
  CtaArrays arrays_;
  uint32_t seats_;
  uint32_t seated_ = 0;
  Clock::time_point turn_began_ = Clock::now();
};

// Orders the saved CTAs of `left` for the next turn, and sets its `must_start`. They come in the order in
// which they last ran. `had_turn` has the ids of those that were seated in the turn that has just ended, and
// is empty after an ordinary stop. No more than `most_resident` CTAs can run at once.
void assign_seats(Remainder& left, std::optional<std::vector<uint32_t>> had_turn, uint64_t most_resident);

}  // namespace hkc::cuda
