// Decides whether a job that has ended with a status of its own has in truth failed, because one of its
// processes was killed or has crashed.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "src/base/settings/settings.h"
#include "src/jobs/death_log.h"
#include "src/jobs/launch/resume_point.h"

namespace hkc::jobs {

struct FatalDeath {
  Death death;
  std::optional<store::Checkpoint> before;  // The one to go back to. Nothing if the job has none at all.
  std::vector<uint64_t> spoiled;            // The numbers of those after it, which lack the process.
};

// The first of `deaths` that the job can be taken back to before. It has lived on past earlier ones for as
// long as it took to replace all its checkpoints, so those were no failure. `from` is what this start went on
// from.
std::optional<FatalDeath> find_fatal_death(const std::vector<Death>& deaths, const Settings& settings,
                                           const History& history, const std::optional<ResumePoint>& from);

}  // namespace hkc::jobs
