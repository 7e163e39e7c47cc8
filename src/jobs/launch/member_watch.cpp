#include "src/jobs/launch/member_watch.h"

#include <csignal>

#include "src/base/log.h"

namespace hkc::jobs {

void MemberWatch::begin(uint64_t from) {
  from_ = from;
  finished_before_ = journal_.read()->finished_runs;
  deaths_.clear();
  has_called_for_restart_ = false;
  log_.begin();
}

bool MemberWatch::calls_for_restart() {
  std::vector<Death> all = log_.read();
  if (has_called_for_restart_ || all.size() <= deaths_.size()) return false;
  std::vector<Death> killed(all.begin() + std::ssize(deaths_), all.end());
  deaths_ = std::move(all);
  std::erase_if(killed, [](const Death& death) { return death.signal != SIGKILL; });
  const std::optional<Setback> setback = find_setback(killed);
  return has_called_for_restart_ = setback && is_worth_a_try(*setback);
}

bool MemberWatch::end() {
  deaths_ = log_.read();
  log_.end();
  return !deaths_.empty();
}

std::optional<Death> MemberWatch::judge(int status) {
  const std::optional<Setback> setback = find_setback(deaths_);
  if (!setback) return std::nullopt;
  // After a GPU fault, hkc has ended the process itself.
  const bool has_failed = status != 0 || has_called_for_restart_ || !journal_.read()->gpu_fault.empty();
  if (!has_failed && !is_worth_a_try(*setback)) return std::nullopt;
  for (const uint64_t sequence : setback->spoiled) {
    if (const Status noted = journal_.note_abandoned(setback->to->run, sequence); !noted)
      log_warning("{}", noted.error().message());
  }
  return setback->death;
}

// To before the first death for which that is possible. The job has outlived earlier ones for as long as it
// took to replace all its checkpoints, so it has coped with them.
std::optional<MemberWatch::Setback> MemberWatch::find_setback(const std::vector<Death>& deaths) const {
  if (deaths.empty()) return std::nullopt;
  History history = journal_.read().value();
  // The root notes its status 0 as a finish.
  history.finished_runs = finished_before_;
  const std::optional<ResumePoint> newest = find_resume_point(settings_, this_task(), history);
  if (!newest) return Setback{deaths.front()};
  // The script around mpirun is not in the ranks' images.
  if (newest->checkpoint.is_set()) return std::nullopt;

  std::vector<store::Checkpoint> kept;  // The newest first.
  std::set<uint64_t> seen = newest->passed_over;
  while (const auto next = newest_of_run(settings_, newest->checkpoint.run, seen)) {
    kept.push_back(*next);
    seen.insert(next->sequence);
  }
  for (const Death& death : deaths) {
    Setback setback{death};
    for (const store::Checkpoint& each : kept) {
      if (each.sequence <= from_ || each.created_ns <= death.last_checkpoint_ns) {
        setback.to = each;
        return setback;
      }
      setback.spoiled.push_back(each.sequence);
    }
  }
  return std::nullopt;
}

bool MemberWatch::is_worth_a_try(const Setback& setback) {
  if (!setback.to && !fresh_start_.deadline() && journal_.read()->snapshots == 0) return false;
  return tried_from_.insert(setback.to ? setback.to->sequence : 0).second;
}

}  // namespace hkc::jobs
