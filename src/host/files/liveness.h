// Whether anyone may still be writing a run's output files.
#pragma once

#include <sys/stat.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "src/base/file.h"

namespace hkc::host::files {

// Takes a shared lock on `path` until the process ends. A shared file system shows it to other machines.
// Where there are no locks it does nothing, and find_writer() is all that a restart has. Safe while threads
// are stopped.
void hold_run_lock(const char* path);
// The same unless one is held, for the app's threads.
void keep_run_lock(const char* path);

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
