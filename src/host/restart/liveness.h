// Whether anyone may still be writing a run's output files.
#pragma once

#include <sys/stat.h>

#include <map>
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

// The other processes on this machine that have files open or mapped for writing. /proc is read once, when
// the first question is asked.
class Writers {
 public:
  Writers() = default;
  // `own` are processes of this restart.
  explicit Writers(std::vector<pid_t> own) : own_(std::move(own)) {}

  // As in "process 12 (name)".
  std::optional<std::string> find(const struct stat& file, pid_t except = 0) const;

 private:
  using ByInode = std::multimap<std::pair<dev_t, ino_t>, pid_t>;

  ByInode scan() const;

  std::vector<pid_t> own_;
  mutable std::optional<ByInode> by_inode_;
};

}  // namespace hkc::host::files
