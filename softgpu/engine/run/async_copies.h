// A warp's cp.async copies in flight. Each lands as late as it may: when its thread waits for it, or exits.
#pragma once

#include <array>
#include <vector>

#include "softgpu/engine/code.h"

namespace softgpu {

class AsyncCopies {
 public:
  using Data = std::array<std::byte, 16>;

  void add(u32 lane, std::byte* to, const Data& data, u32 size);
  void commit(Mask lanes);
  // Lands all but the `newest` groups that each lane has committed.
  void land_committed(Mask lanes, u32 newest);
  void land_all(Mask lanes);

 private:
  struct Copy {
    std::byte* to;
    Data data;
    u32 size;
    u32 lane;
    u32 group;
  };

  std::vector<Copy> copies_;
  std::array<u32, kLanes> committed_ = {};
};

}  // namespace softgpu
