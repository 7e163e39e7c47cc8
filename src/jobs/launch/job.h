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
  std::vector<std::string> launcher;    // The words of mpirun or the like, if the children are that.
  host::files::RestoreOptions files;    // --files and --map.
  Claimant claimant;
  bool fresh = false;
  std::optional<VoteRule> vote;
  // Each execs, in a child: the program, hkc-restart with these arguments, or `hkc clean` behind the
  // launcher. They get the launcher's present words first.
  using Words = std::vector<std::string>;
  std::function<void(const Words&)> start;
  std::function<void(const Words&, const Words&)> restart;
  std::function<void(const Words&)> clear_nodes;
  std::function<void(const Words&)> execute;

  bool has_launcher() const { return !launcher.empty(); }
};

// Ends this process as the job ended. fail()s if it can't begin.
[[noreturn]] void run_job(const Job& job);

}  // namespace hkc::jobs
