// How the processes of a job script find the `hkc run --resume` that starts its mpirun and srun steps. See
// src/jobs/steps/protocol.h.
#pragma once

#include <string_view>

namespace hkc::sys {

// In a script: the name of the hub's socket, a space, and the path of hkc-step.
inline constexpr const char* kHubVariable = "_HKC_HUB";
// In a task of a step: the name of its hkc-task's socket.
inline constexpr const char* kTaskVariable = "_HKC_TASK";

// Both sockets have abstract names that start so. A restart gives back a connection to one as closed.
inline constexpr std::string_view kStepSocketPrefix = "hkc-steps-";
inline constexpr std::string_view kStandInName = "hkc-step";

enum class Launcher { none, mpirun, srun };

constexpr Launcher launcher_named(std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  // Debian's are called mpirun.openmpi too.
  const std::string_view name = path.substr(0, path.find('.'));
  if (name == "mpirun" || name == "mpiexec" || name == "orterun") return Launcher::mpirun;
  return name == "srun" ? Launcher::srun : Launcher::none;
}

}  // namespace hkc::sys
