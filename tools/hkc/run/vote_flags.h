// The flags --vote and --vote-every of `hkc run`.
#pragma once

#include <optional>

#include "src/jobs/launch/job.h"
#include "tools/cli/command.h"

namespace hkc::cli {

// Nothing without --vote. It fail()s on a bad value, and without --supervise.
std::optional<jobs::VoteRule> read_vote_rule(const Arguments& arguments, bool supervises);

// fail()s if something about `job` would make two runs of a stretch differ, or show outside.
void check_can_be_voted_on(const jobs::Job& job, bool has_launcher);

}  // namespace hkc::cli
