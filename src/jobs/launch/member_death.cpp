#include "src/jobs/launch/member_death.h"

namespace hkc::jobs {

std::optional<FatalDeath> find_fatal_death(const std::vector<Death>& deaths, const Settings& settings,
                                           const History& history, const std::optional<ResumePoint>& from) {
  if (deaths.empty()) return std::nullopt;
  const std::optional<ResumePoint> newest = find_resume_point(settings, this_task(), history);
  if (!newest) return FatalDeath{deaths.front()};
  // The script around mpirun is not in the ranks' images.
  if (newest->checkpoint.is_set()) return std::nullopt;

  std::vector<store::Checkpoint> kept;  // The newest first.
  std::set<uint64_t> seen = newest->passed_over;
  while (const auto next = newest_of_run(settings, newest->checkpoint.run, seen)) {
    kept.push_back(*next);
    seen.insert(next->sequence);
  }
  for (const Death& death : deaths) {
    FatalDeath fatal{death};
    for (const store::Checkpoint& each : kept) {
      // The last machine's clock may have been ahead of this one's.
      const bool is_of_earlier_start = from && each.sequence <= from->checkpoint.sequence;
      if (is_of_earlier_start || each.created_ns <= death.last_checkpoint_ns) {
        fatal.before = each;
        return fatal;
      }
      fatal.spoiled.push_back(each.sequence);
    }
  }
  return std::nullopt;
}

}  // namespace hkc::jobs
