// Frees the room that finished jobs take. The journal tells which runs those are.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "src/base/settings/settings.h"
#include "src/store/cleaning/removal.h"

namespace hkc::jobs {

// Those among `jobs` that are this user's, and that no `hkc run --resume` is running now.
std::vector<std::string> own_and_at_rest(const Settings& settings, std::vector<std::string> jobs);

// Deletes the checkpoints of the jobs' runs that have finished or that --fresh has given up, unless a process
// of theirs is alive. fail()s on an error.
store::Removed clear_ended_runs(const Settings& settings, const std::vector<std::string>& jobs,
                                const store::Scope& scope);

// For a process of `settings.job` that has ended with status 0, and has noted that in the journal. It clears
// this node once every rank of `run` has finished, since until then the others may fail and need this node's
// images. `pause` waits for them, and returns false to give up. An error is only a warning.
void clear_node_after_finish(const Settings& settings, const std::string& run,
                             const std::function<bool(std::chrono::milliseconds)>& pause);

}  // namespace hkc::jobs
