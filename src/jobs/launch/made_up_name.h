// The name of a job that was given none. It is job_name()'s, unless the job has work to go on with under an
// earlier one: from before its folder was moved, or from the first release, which left the input out of
// names.
#pragma once

#include <string>
#include <vector>

#include "src/base/settings/settings.h"
#include "src/jobs/invocation.h"

namespace hkc::jobs {

struct Naming {
  const Settings& settings;
  const std::vector<std::string>& command;
  std::string input;  // Empty if it is no part of the name.
  const Claimant& claimant;
};

// For plain `hkc run`, where only buffer snapshots can be left to go on with.
std::string name_to_start(const Naming& naming);
std::string name_to_resume(const Naming& naming);

}  // namespace hkc::jobs
