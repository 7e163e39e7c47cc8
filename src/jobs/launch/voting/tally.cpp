#include "src/jobs/launch/voting/tally.h"

#include <algorithm>

namespace hkc::jobs {

unsigned votes_for_latest(const std::vector<EndedRun>& runs) {
  return std::ranges::count_if(runs,
                               [&](const EndedRun& run) { return !compare(run.ballot, runs.back().ballot); });
}

Count count_ballots(const VoteRule& rule, const std::vector<EndedRun>& runs) {
  if (votes_for_latest(runs) >= rule.majority) return Count::majority;
  return runs.size() < rule.runs ? Count::run_again : Count::no_majority;
}

std::vector<std::string> rank_gpus(const VoteState& state) {
  const std::vector<EndedRun>& runs = state.stretch.ended;
  std::vector<std::string> uuids;
  std::vector<std::string> used;
  for (const EndedRun& run : runs) {
    for (const voting::SeenGpu& gpu : run.ballot.gpus) {
      if (&run == &runs.back()) uuids.push_back(gpu.uuid);
      if (gpu.is_used) used.push_back(gpu.uuid);
    }
  }
  std::ranges::stable_sort(uuids, {}, [&](const std::string& uuid) {
    return std::pair(std::ranges::count(used, uuid), std::ranges::count(state.outvoted_gpus, uuid));
  });
  return uuids;
}

}  // namespace hkc::jobs
