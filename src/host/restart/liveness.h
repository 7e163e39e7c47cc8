// Whether anyone may still be writing a run's output files.
#pragma once

#include <sys/stat.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "src/base/file.h"

namespace hkc::host::files {

enum class Liveness { dead, alive, unknown };

struct RunClaim {
  Liveness run = Liveness::unknown;
  std::vector<Fd> locks;
};

// Looks at the run's lock, which may be at any of `paths`. With `take`, also holds it from now on.
RunClaim claim_run(std::span<const std::string> paths, bool take);

// "process 12 (name)": another process on this machine that has the file open or mapped for writing.
std::optional<std::string> find_writer(const struct stat& file, pid_t except = 0);

}  // namespace hkc::host::files
