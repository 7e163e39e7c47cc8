// A running launch: which CTAs are resident, whose turn it is, and what they all share.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "softgpu/engine/decode/code.h"
#include "softgpu/engine/launch.h"
#include "softgpu/engine/run/random.h"

namespace softgpu {

class Cta;
struct Fault;

// The size of each window in the generic address space.
inline constexpr u64 kWindowBytes = u64{1} << 24;

class Grid {
 public:
  Grid(const Kernel& launched, LaunchConfig launch_config);
  ~Grid();

  Launch::State step(u64 budget);
  void set_room(u64 ctas) { room_ = std::max<u64>(ctas, 1); }
  Launch::State state() const { return state_; }
  const Trap& trap() const { return trap_; }

  // Null if `address` is in no allocation. Valid until the next call.
  const Region* find_region(u64 address);
  void forget_regions() { regions_ = {}; }

  // What cvta adds to an address in `space`.
  u64 window(Space space) const { return windows_[static_cast<size_t>(space)]; }
  // The space that a generic address falls in; kGlobal for .const variables too.
  Space space_of(u64 generic) const;

  const Kernel& kernel;
  Program& program;
  const LaunchConfig config;
  Counters counters;
  Random random;
  u64 clock;

  // Shared and local addresses do not start at 0, but at these, which change between launches.
  u32 shared_origin = 0;
  u32 local_origin = 0;
  u32 shared_bytes = 0;
  std::vector<u32> shared_addresses;  // Of each shared variable, by its number.

 private:
  void choose_addresses();
  void choose_order();
  void run(u64 end);
  bool may_start_cta(size_t others) const;
  void start(Cta& cta);
  void admit_ctas();
  void begin_turn();
  void end_turn();
  void record(const Fault& fault);

  Launch::State state_ = Launch::State::kRunning;
  Trap trap_;
  std::array<u64, 6> windows_ = {};

  // The CTAs start `stride_` apart, modulo the size of the grid, with which it has no factor in common.
  u64 next_cta_ = 0;
  u64 stride_ = 1;
  u64 room_;
  std::vector<std::unique_ptr<Cta>> resident_;
  size_t cta_ = 0;  // Whose turn it is.
  u32 turns_left_to_cta_ = 0;
  Warp* warp_ = nullptr;  // Null between turns.

  std::array<Region, 8> regions_;
  size_t oldest_region_ = 0;
  u64 epoch_ = 0;
};

}  // namespace softgpu
