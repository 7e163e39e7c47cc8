// The size of a launch, and what a GPU and a kernel allow.
#pragma once

#include <array>
#include <cstdint>

namespace hkc::cuda {

struct Shape {
  std::array<uint32_t, 3> grid{};
  std::array<uint32_t, 3> block{};
  uint32_t shared_bytes = 0;

  uint64_t ctas() const { return uint64_t{grid[0]} * grid[1] * grid[2]; }
  uint64_t cta_threads() const { return uint64_t{block[0]} * block[1] * block[2]; }
  uint64_t threads() const { return ctas() * cta_threads(); }
};

struct GpuLimits {
  int sm = 0;
  uint32_t multiprocessors = 0;
  uint32_t ctas = 0;  // This and the next three are for one multiprocessor.
  uint32_t threads = 0;
  uint32_t registers = 0;
  uint32_t shared_bytes = 0;
  uint32_t cta_shared_bytes = 0;
  uint32_t policy_window_bytes = 0;
  uint32_t sync_domains = 0;
  bool launches_cooperatively = false;
};

// What both a kernel and its variants can be launched with.
struct LaunchLimits {
  uint32_t cta_threads = 0;
  uint32_t shared_bytes = 0;

  bool allow(const Shape& shape) const {
    return shape.threads() > 0 && shape.grid[0] <= 0x7fffffff && shape.grid[1] <= 65535 &&
           shape.grid[2] <= 65535 && shape.block[0] <= 1024 && shape.block[1] <= 1024 &&
           shape.block[2] <= 64 && shape.cta_threads() <= cta_threads && shape.shared_bytes <= shared_bytes;
  }
};

}  // namespace hkc::cuda
