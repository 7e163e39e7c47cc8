// Counting the ballots of one stretch. Touches nothing.
#pragma once

#include <string>
#include <vector>

#include "src/jobs/launch/voting/rule.h"
#include "src/jobs/launch/voting/stretch.h"

namespace hkc::jobs {

// A majority can only come about with the latest run, so that is always the one that goes on.
enum class Count { majority, run_again, no_majority };

// The runs that agree with the latest, itself included.
unsigned votes_for_latest(const std::vector<EndedRun>& runs);
Count count_ballots(const VoteRule& rule, const std::vector<EndedRun>& runs);

// The GPUs for the next run, best first: those that have run this stretch least, and then those that have
// been outvoted least.
std::vector<std::string> rank_gpus(const VoteState& state);

}  // namespace hkc::jobs
