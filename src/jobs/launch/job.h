// `hkc run --resume` and `--supervise`: goes on with a job from its newest checkpoint, and sees it end.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "src/base/settings/settings.h"
#include "src/host/restart/restoring.h"
#include "src/jobs/launch/recovery.h"

namespace hkc::jobs {

struct Job {
  Settings settings;
  std::optional<Patience> supervision;  // Without it, a failure is only logged.
  bool has_launcher = false;            // The children are mpirun or the like.
  host::files::RestoreOptions files;    // --files and --map.
  // Each execs, in a child: the program, or hkc-restart with these arguments.
  std::function<void()> start;
  std::function<void(const std::vector<std::string>&)> restart;
};

// Ends this process as the job ended. fail()s if it can't begin.
[[noreturn]] void run_job(const Job& job);

}  // namespace hkc::jobs
