// What all threads of a running launch share: its shape, its counters and its address spaces.
#pragma once

#include <array>
#include <vector>

#include "softgpu/engine/code.h"
#include "softgpu/engine/launch_config.h"
#include "softgpu/engine/run/random.h"
#include "softgpu/engine/symbols.h"

namespace softgpu {

// The size of each window in the generic address space.
inline constexpr u64 kWindowBytes = u64{1} << 24;

class Grid {
 public:
  Grid(const Kernel& launched, LaunchConfig launch_config);

  // Null if `address` is in no allocation. Valid until the next call.
  const Region* find_region(u64 address);
  void forget_regions() { regions_ = {}; }
  void forget_regions_if_stale();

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

  std::array<u64, 6> windows_ = {};

  std::array<Region, 8> regions_;
  size_t oldest_region_ = 0;
  u64 epoch_ = 0;
};

}  // namespace softgpu
