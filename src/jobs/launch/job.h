// `hkc run --resume` and `--supervise`: goes on with a job from its newest checkpoint, and sees it end.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "src/base/settings/settings.h"
#include "src/host/restart/restoring.h"
#include "src/jobs/invocation.h"
#include "src/jobs/launch/recovery.h"
#include "src/jobs/launch/voting/rule.h"

namespace hkc::jobs {

struct Job {
  Settings settings;
  std::optional<Patience> supervision;  // Without it, a failure is only logged.
  bool has_launcher = false;            // The children are mpirun or the like.
  host::files::RestoreOptions files;    // --files and --map.
  Claimant claimant;
  bool fresh = false;
  std::optional<VoteRule> vote;
  // Each execs, in a child: the program, hkc-restart with these arguments, or `hkc clean` behind the
  // launcher.
  std::function<void()> start;
  std::function<void(const std::vector<std::string>&)> restart;
  std::function<void()> clear_nodes;
};

// Ends this process as the job ended. fail()s if it can't begin.
[[noreturn]] void run_job(const Job& job);

}  // namespace hkc::jobs
