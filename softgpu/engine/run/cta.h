// What a warp sees of its CTA.
#pragma once

#include <vector>

#include "softgpu/engine/code.h"
#include "softgpu/engine/dim3.h"

namespace softgpu {

inline constexpr u32 kBarriers = 16;

// The detail of a barrier op. Its inputs are the barrier's number, the thread count and a predicate.
struct BarrierForm {
  enum class Action : u8 { kSync, kArrive, kOr, kAnd, kCount };

  Action action = Action::kSync;
  bool aligned = false;

  bool reduces() const { return action >= Action::kOr; }
};

// All of a warp's live lanes, at one barrier.
struct Arrival {
  u32 barrier = 0;
  u32 threads = 0;         // 0 for the whole CTA.
  const Op* op = nullptr;  // Of one of them.
  Mask predicates = 0;
};

class Cta {
 public:
  Cta(u32 multiprocessor, u32 shared_bytes) : shared_(shared_bytes), multiprocessor_(multiprocessor) {}
  virtual ~Cta() = default;

  virtual void arrive(Warp& warp, const Arrival& arrival) = 0;
  virtual void leave(const Warp& warp) = 0;

  const Dim3& position() const { return position_; }
  u32 multiprocessor() const { return multiprocessor_; }
  std::byte* shared() { return shared_.data(); }

 protected:
  Dim3 position_;
  std::vector<std::byte> shared_;

 private:
  const u32 multiprocessor_;
};

}  // namespace softgpu
