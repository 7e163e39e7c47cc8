// A place for one resident CTA: its warps, its shared memory and its barriers. Each CTA that runs there
// reuses it.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "softgpu/engine/run/cta.h"
#include "softgpu/engine/run/warp.h"

namespace softgpu {

class ResidentCta final : public Cta {
 public:
  ResidentCta(Grid& grid, u32 multiprocessor);

  void start(u64 index);
  bool finished() const { return live_ == 0; }
  bool deadlocked() const { return live_ != 0 && runnable_ == 0; }
  Warp& pick_warp();
  Warp& waiting_warp() { return *warps_[first_lane(live_)]; }

  void arrive(Warp& warp, const Arrival& arrival) override;
  void leave(const Warp& warp) override;

 private:
  struct Barrier {
    Arrival first;
    u32 arrivals = 0;  // In warps.
    u32 arrived = 0;   // A bit for each warp, as in `waiting`, live_ and runnable_.
    u32 waiting = 0;
    u32 threads_true = 0;
    u32 threads_false = 0;
  };

  void check_agreement(const Barrier& barrier, const Warp& warp, const Arrival& arrival) const;
  void release_if_complete(Barrier& barrier);

  Grid& grid_;
  std::vector<std::unique_ptr<Warp>> warps_;
  u32 live_ = 0;
  u32 runnable_ = 0;
  std::array<Barrier, kBarriers> barriers_;
};

}  // namespace softgpu
