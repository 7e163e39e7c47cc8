#include "src/jobs/saved/clearing.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>

#include "src/base/log.h"
#include "src/jobs/journal.h"
#include "src/jobs/saved/step_images.h"
#include "src/store/histories.h"
#include "src/store/locks.h"

namespace hkc::jobs {
namespace {

store::Folders folders_of(const Settings& settings) {
  return store::Folders::find(settings.dir, settings.local_dir, store::node_name(settings));
}

std::set<std::string> ended_runs(const Settings& settings, const History& history) {
  std::set<std::string> runs = history.finished_runs;
  runs.insert(history.dropped_runs.begin(), history.dropped_runs.end());
  std::erase_if(runs, [&](const std::string& run) {
    return history.revived_runs.contains(run) || store::is_run_present(settings.dir, run);
  });
  runs.merge(step_runs_of(settings, runs));
  return runs;
}

// Only a job's newest run is resumed. Once the images of that one are gone, an older run must not take its
// place.
void supersede_older_runs(const Journal& journal, const std::set<std::string>& leaving,
                          const std::set<store::Checkpoint>& all) {
  std::map<std::string, uint64_t>
      newest_leaving;  // By job, since each task without MPI has a name of its own.
  for (const store::Checkpoint& each : all) {
    if (leaving.contains(each.run))
      newest_leaving[each.job] = std::max(newest_leaving[each.job], each.created_ns);
  }
  const History history = journal.read().value();
  std::set<std::string> older;
  std::set<std::string> newer;
  for (const store::Checkpoint& each : all) {
    if (!newest_leaving.contains(each.job) || history.is_over(each.run)) continue;
    (each.created_ns < newest_leaving[each.job] ? older : newer).insert(each.run);
  }
  for (const std::string& run : older) {
    if (!newer.contains(run)) journal.note_superseded(run).value();
  }
}

// Returns whether the run has finished. One process on each node waits for that, and the others leave at
// once.
bool await_finish(const Settings& settings, const std::string& run, const std::string& node_folder,
                  const std::function<bool(std::chrono::milliseconds)>& pause) {
  using namespace std::chrono_literals;
  const Journal journal(settings.dir, settings.job);
  const auto has_finished = [&] { return journal.read()->finished_runs.contains(run); };
  if (has_finished()) return true;
  const Fd turn = open_file(node_folder, O_RDONLY | O_DIRECTORY).value();
  if (flock(turn.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return false;
  const auto deadline = std::chrono::steady_clock::now() + settings.timeout;
  for (auto wait = 10ms; !has_finished(); wait = std::min(2 * wait, 1000ms)) {
    if (std::chrono::steady_clock::now() > deadline || !pause(wait)) return false;
  }
  return true;
}

}  // namespace

std::vector<std::string> own_and_at_rest(const Settings& settings, std::vector<std::string> jobs) {
  std::erase_if(jobs, [&](const std::string& job) {
    const Journal journal(settings.dir, job);
    return !journal.is_own() || journal.is_watched();
  });
  return jobs;
}

store::Removed clear_ended_runs(const Settings& settings, const std::vector<std::string>& jobs,
                                const store::Scope& scope) {
  std::map<std::string, std::set<std::string>> ended;
  std::set<std::string> runs;
  for (const std::string& job : jobs) {
    ended[job] = ended_runs(settings, Journal(settings.dir, job).read().value());
    runs.insert(ended[job].begin(), ended[job].end());
  }
  const store::Removal removal(folders_of(settings), runs, scope);
  if (!scope.dry_run && removal.touches_shared_folder()) {
    const std::set<store::Checkpoint> all = store::known_checkpoints(folders_of(settings));
    for (const auto& [job, leaving] : ended) supersede_older_runs(Journal(settings.dir, job), leaving, all);
  }
  return removal.carry_out();
}

void clear_node_after_finish(const Settings& settings, const std::string& run,
                             const std::function<bool(std::chrono::milliseconds)>& pause) {
  const Status cleared = attempt([&] {
    const store::Folders folders = folders_of(settings);
    if (!folders.has_local()) return;
    if (!run.empty() && !await_finish(settings, run, folders.local, pause)) return;
    const Journal journal(settings.dir, settings.job);
    std::set<std::string> runs = ended_runs(settings, journal.read().value());
    constexpr store::Scope kNode{.node_only = true};
    if (store::Removal(folders, runs, kNode).touches_shared_folder())
      supersede_older_runs(journal, runs, store::known_checkpoints(folders));
    if (runs.contains(run) && store::leave_to_flusher(folders, run, settings.levels.shared)) runs.erase(run);
    store::Removal(folders, runs, kNode).carry_out();
  });
  if (!cleared) log_warning("the job's images stay on this node: {}", printable(cleared.error().message()));
}

}  // namespace hkc::jobs
