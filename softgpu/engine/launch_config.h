// What a launch is given, and what it counts.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "softgpu/engine/dim3.h"

namespace softgpu {

// The size of the zeroed device memory that grid.sync() needs.
inline constexpr uint64_t kGridWorkspaceBytes = 64;

struct LaunchConfig {
  Dim3 grid;
  Dim3 block;
  uint32_t dynamic_shared_bytes = 0;
  std::vector<std::byte> parameters;  // Laid out as Kernel::parameters says; Kernel::parameter_bytes long.

  // Chooses the poison, the window bases and the interleaving. Give each launch another.
  uint64_t seed = 0;
  // At most this many CTAs run at once, until Launch::set_room() says otherwise.
  uint32_t resident_ctas = 4;
  // If set, the seed picks the order in which CTAs start. Otherwise it is that of their linear ids.
  bool shuffles_ctas = false;
  // A cooperative launch has all its CTAs resident, and needs kGridWorkspaceBytes at `grid_workspace`.
  bool cooperative = false;
  uint64_t grid_workspace = 0;

  uint32_t multiprocessors = 4;  // For %smid and %nsmid.
  uint64_t grid_id = 0;          // For %gridid.
  uint64_t clock = 0;            // Where %clock64 and %globaltimer start. They tick once a warp instruction.
};

// An instruction counts once for each thread that reaches it, whether or not its guard holds.
struct Counters {
  uint64_t instructions = 0;
  uint64_t global_loads = 0;  // Threads' ld instructions that read global memory.
  uint64_t barriers = 0;      // Threads' arrivals at CTA barriers.
  uint64_t ctas_started = 0;
  uint64_t ctas_finished = 0;
};

enum class LaunchState { kRunning, kFinished, kTrapped };

}  // namespace softgpu
