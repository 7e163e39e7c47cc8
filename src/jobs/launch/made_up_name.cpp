#include "src/jobs/launch/made_up_name.h"

#include <algorithm>
#include <set>

#include "src/jobs/journal.h"
#include "src/jobs/launch/resume_point.h"
#include "src/jobs/name.h"
#include "src/store/folders.h"
#include "src/store/names.h"
#include "src/store/snapshot_folder.h"

namespace hkc::jobs {
namespace {

using PlacesByJob = std::map<std::string, std::vector<Place>>;

// Each job that has an image or a journal in `folder`, with the places where it has run.
PlacesByJob places_by_job(const std::string& folder) {
  PlacesByJob places;
  std::set<std::string> checkpoints;  // One image tells of its whole set.
  for (const std::string& name : store::names_in(folder)) {
    if (const std::optional<std::string> job = Journal::job_of(name)) {
      const Result<History> history = Journal(folder, *job).read();
      if (history) std::ranges::copy(history->places, back_inserter(places[*job]));
    }
    if (!store::ImageName::parse(name) || checkpoints.contains(store::checkpoint_name(name))) continue;
    const Result<store::Catalog::Entry> image = catalog().describe(folder + "/" + name);
    if (!image) continue;
    checkpoints.insert(store::checkpoint_name(name));
    const std::string& job = image->checkpoint.job;
    std::vector<Place>& visited = places[job.substr(0, job.rfind("+rank"))];
    if (const Place place{image->start_folder, image->image_folder}; std::ranges::count(visited, place) == 0)
      visited.push_back(place);
  }
  return places;
}

// The names that the job would have had if it was started in `start_folder`, before any of the moves. A word
// such as --input=$PWD/data had the old folder in it.
std::set<std::string> names_before(const Naming& naming, const std::string& start_folder,
                                   const std::vector<Move>& moves) {
  std::set<std::vector<std::string>> commands{naming.command};
  std::set<std::string> inputs{naming.input};
  for (const Move& move : moves) {
    std::vector<std::string> command = naming.command;
    for (std::string& word : command) word = move.reversed().apply_in_word(word);
    commands.insert(command);
    if (!naming.input.empty()) inputs.insert(move.reversed().apply(naming.input));
  }
  std::set<std::string> names;
  for (const std::vector<std::string>& command : commands) {
    for (const std::string& input : inputs) names.insert(job_name("", command, start_folder, input));
  }
  return names;
}

// The first name of the job that has an image or a journal, and that `is_ours` accepts.
std::optional<std::string> find_name(const Naming& naming, const PlacesByJob& places,
                                     const std::function<bool(const std::string&)>& is_ours) {
  const Place& here = naming.claimant.invocation.place;
  std::string own = job_name("", naming.command, here.start_folder, naming.input);
  if (places.contains(own) && is_ours(own)) return own;
  for (const std::string& name : names_before(naming, here.start_folder, naming.claimant.maps)) {
    if (places.contains(name) && is_ours(name)) return name;
  }
  for (const auto& [job, visited] : places) {
    for (const Place& before : visited) {
      const std::optional<Move> move = find_move(before, here);
      if (!move) continue;
      std::vector<Move> moves = naming.claimant.maps;
      moves.push_back(*move);
      if (!names_before(naming, before.start_folder, moves).contains(job) || !is_ours(job)) continue;
      // After another move, no image may be left to tell of the first place.
      static_cast<void>(Journal(naming.settings.dir, job).note_place(before));
      return job;
    }
  }
  return std::nullopt;
}

bool has_snapshots(const Settings& settings, const std::string& job) {
  const Result<bool> found = attempt([&] { return !store::SnapshotFolder(settings.dir, job, 0).is_empty(); });
  return found && *found;
}

// `job` is the name of this command without its input. Today that is another job, but in the first release it
// was this one.
bool holds_our_work(const Naming& naming, const std::string& job) {
  Settings settings = naming.settings;
  settings.job = job;
  const History history = Journal(settings.dir, job).read().value();
  const std::optional<store::Checkpoint> newest = newest_of_job(settings, this_task());
  if (newest && !history.is_over(newest->run))
    return static_cast<bool>(check_claim(naming.claimant, *newest, settings, this_task()));
  return has_snapshots(settings, job) || history.finished_before_a_requeue(0, "") ||
         history.finished_before_a_requeue(0, naming.claimant.invocation.digest());
}

}  // namespace

std::string name_to_start(const Naming& naming) {
  const std::string& folder = naming.claimant.invocation.place.start_folder;
  const std::string own = job_name("", naming.command, folder, naming.input);
  const std::string old = job_name("", naming.command, folder);
  return own != old && has_snapshots(naming.settings, old) && !has_snapshots(naming.settings, own) ? old
                                                                                                   : own;
}

std::string name_to_resume(const Naming& naming) {
  const Settings& settings = naming.settings;
  std::string own = job_name("", naming.command, naming.claimant.invocation.place.start_folder, naming.input);
  if (Journal(settings.dir, own).exists()) return own;
  const PlacesByJob places = places_by_job(settings.dir);
  std::optional<std::string> found = find_name(naming, places, [](const std::string&) { return true; });
  if (!found && !naming.input.empty()) {
    found = find_name({settings, naming.command, "", naming.claimant}, places,
                      [&](const std::string& job) { return holds_our_work(naming, job); });
  }
  return found ? *found : name_to_start(naming);
}

}  // namespace hkc::jobs
