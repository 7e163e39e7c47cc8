// What mpirun or srun has told this process about its place in a parallel job.
#pragma once

#include <cstdint>
#include <optional>

namespace hkc {

struct LauncherPlace {
  uint32_t rank = 0;
  uint32_t size = 0;
};

// From the environment, so it is stale in a restarted program. No value in a batch script itself.
std::optional<LauncherPlace> launcher_place();

// Takes that out of the environment.
void forget_launcher();

}  // namespace hkc
