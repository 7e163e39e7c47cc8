#include "src/host/restart/rewind/rewind.h"

#include <algorithm>
#include <filesystem>
#include <ranges>

#include "src/base/fault.h"
#include "src/base/log.h"
#include "src/history/recorder/lookup/places.h"
#include "src/history/undo/disk.h"
#include "src/history/undo/paths.h"
#include "src/history/undo/steps/carry_out.h"
#include "src/history/undo/steps/roll_back.h"
#include "src/history/unseen/listing/leftovers.h"
#include "src/host/records/kinds.h"
#include "src/host/restart/streams.h"
#include "src/sys/time.h"

namespace hkc::host::files {
namespace {

using history::Event;
using Reach = history::Timeline::Reach;

history::Overlay contents_in_image(const File& file, const DecodedRecords& image) {
  history::Overlay contents;
  contents.lay(0, {.length = file.size});
  for (const Run& run : file.runs) contents.lay(run.position, {run.data.size, image.bytes(run.data).data()});
  return contents;
}

std::string find_unverified(const history::Timeline& timeline, const Surroundings& surroundings) {
  std::set<std::string> streams;
  for (const Event& event : timeline.events()) {
    const history::Record& record = event.record;
    if (record.action == history::Action::touched && (record.length & history::kStream) != 0)
      streams.insert(record.path);
    if (record.path.empty() || record.action == history::Action::moved || streams.contains(record.path))
      continue;
    if (!surroundings.is_verified(record.path) && !surroundings.is_in_history(record.path))
      return record.path;
  }
  return "";
}

// The first in full, and the paths of the next few.
Error sum_up(const std::vector<history::Obstacle>& obstacles) {
  constexpr size_t kMostNamed = 4;
  std::set<std::string> others;
  for (const history::Obstacle& obstacle : obstacles) {
    if (!obstacle.path.empty() && obstacle.path != obstacles[0].path) others.insert(printable(obstacle.path));
  }
  Error first = obstacles[0].error;
  if (others.empty()) return first;
  std::string list;
  for (const std::string& path : others | std::views::take(kMostNamed))
    list += (list.empty() ? "" : ", ") + path;
  if (others.size() > kMostNamed) list += fmt::format(" and {} more", others.size() - kMostNamed);
  first.what += fmt::format(" (nor can {} go back)", list);
  return first;
}

void report(const history::Changes& changes, const std::string& aside, bool has_image) {
  std::set<std::string> paths;
  for (history::ListedChange& change : history::list_changes(changes)) paths.insert(std::move(change.path));
  if (paths.empty()) return;
  log_info("put {}{} back as at the {}{}", printable(*paths.begin()),
           paths.size() == 1 ? "" : fmt::format(" and {} more", paths.size() - 1),
           has_image ? "checkpoint" : "start",
           history::exists(aside) ? "; what was undone is in " + printable(aside) : "");
}

}  // namespace

Rewind::Rewind(Restoring& restoring, HistoryChoice choice, Liveness run)
    : restoring_(restoring),
      choice_(std::move(choice)),
      run_(run),
      surroundings_(restoring, choice_, run),
      disks_(choice_.folder),
      plan_(read_timeline(), restoring.image.records.history.epoch, surroundings_) {
  restoring_.plan = &plan_;
}

Rewind::~Rewind() { restoring_.plan = nullptr; }

// A branch's events follow those of the history that it borrows.
history::Timeline Rewind::read_timeline() {
  const history::Mark& mark = restoring_.image.records.history;
  const history::PathMapper map_path = [&](std::string_view path) { return restoring_.path(path); };
  history::Timeline timeline;
  if (restoring_.options.policy == FilePolicy::keep) return timeline;
  if (!choice_.borrowed.empty() && timeline.read(choice_.borrowed, mark, map_path) != Reach::whole) {
    if (!choice_.is_complete) first_unknown_ = find_unverified(timeline, surroundings_);
    timeline = {};
  }
  timeline.read(choice_.folder, mark, map_path);
  if (history::spans_machines(timeline.events())) {
    const uint32_t machine = history::this_machine();
    // What another rank on this machine has just recorded does not make it one of the old ones.
    is_new_machine_ = std::ranges::none_of(timeline.events(), [&](const Event& event) {
      return event.record.machine == machine && event.at < choice_.since;
    });
    history::keep_to_machine(timeline.events(), machine, disks_);
  }
  return timeline;
}

bool Rewind::knows(const std::string& path) const {
  return choice_.is_complete && !(is_new_machine_ && disks_.hold(path));
}

bool Rewind::has_lost_all() const {
  return std::ranges::any_of(plan_.verdict().obstacles, [](const auto& each) { return each.path.empty(); });
}

void Rewind::object() {
  if (run_ == Liveness::alive || choice_.in_use) object_to_live_run();
  if (!first_unknown_.empty()) {
    object_to_restart(
        restoring_.options,
        error("the program has changed {} since the checkpoint, whose file history has been deleted",
              printable(first_unknown_))
            .advise("restart from a later checkpoint"));
  }
  const std::vector<history::Obstacle>& obstacles = plan_.verdict().obstacles;
  if (restoring_.options.policy == FilePolicy::check && !obstacles.empty()) fail(sum_up(obstacles));
  for (const history::Obstacle& obstacle : obstacles) object_to_restart(restoring_.options, obstacle.error);
}

void Rewind::object_to_live_run() {
  std::vector<std::string> paths;
  for (history::ListedChange& change : list_changes(plan_.changes(choice_.folder, choice_.borrowed)))
    paths.push_back(std::move(change.path));
  for (const history::Shared& shared : plan_.verdict().shared) {
    if (shared.is_folder || !shared.own.empty()) paths.push_back(shared.path);
  }
  for (const history::Obstacle& obstacle : plan_.verdict().obstacles) paths.push_back(obstacle.path);
  const auto in_use = std::ranges::find_if(paths, [&](const std::string& path) {
    return !path.empty() && (choice_.in_use || !surroundings_.is_mapped(path));
  });
  if (in_use != paths.end()) object_to_restart(restoring_.options, still_alive(*in_use));
  if (choice_.in_use && run_ == Liveness::dead) {
    object_to_restart(restoring_.options,
                      {fmt::format("a child of the old run is still alive, and uses the file history {}",
                                   printable(choice_.folder)),
                       "end it first, or wait until it has finished", EBUSY});
  }
}

void Rewind::add(const Repair& repair) {
  const File& file = repair.file;
  const std::string path = restoring_.path(file.path);
  if (repair.action == Repair::Action::cut) return plan_.cut(path, file.size);
  const uint32_t mode = S_IFREG | (file.mode & ACCESSPERMS) | S_IWUSR;
  plan_.rewrite(path, {mode, file.copied ? file.size : 0, file.modified_ns},
                file.copied ? contents_in_image(file, restoring_.image) : history::Overlay());
}

std::vector<std::string> Rewind::describe() {
  std::vector<std::string> lines;
  for (history::ListedChange& change : list_changes(plan_.changes(choice_.folder, choice_.borrowed)))
    lines.push_back(std::move(change.text));
  for (const history::Shared& shared : plan_.verdict().shared) {
    if (shared.is_folder || !shared.own.empty())
      lines.push_back(fmt::format("leave {} as it is, since others use it too", printable(shared.path)));
  }
  return lines;
}

// An undo that was interrupted has a folder already, and this one goes on with it.
std::string Rewind::choose_aside_folder() const {
  const std::string undone = history::undone_folder(choice_.folder);
  for (const Event& event : plan_.timeline().events() | std::views::reverse) {
    if (event.record.action == history::Action::undo_ended) break;
    if (event.record.action == history::Action::undo_began && history::is_within(event.record.other, undone))
      return event.record.other;
  }
  for (int serial = 1;; ++serial) {
    if (std::string folder = fmt::format("{}/{}", undone, serial); !history::exists(folder)) return folder;
  }
}

void Rewind::carry_out(history::Turn& turn) {
  const uint64_t epoch = restoring_.image.records.history.epoch;
  const history::Changes changes = plan_.changes(choice_.folder, choice_.borrowed);
  const std::string aside = choose_aside_folder();
  turn.repair();
  turn.append({.action = history::Action::undo_began, .other = aside, .number = epoch});
  for (const PathMap& map : restoring_.options.maps) turn.append({history::Action::moved, map.from, map.to});
  // With a live run beside it, this one may have missed a write.
  const bool reaches_epoch = restoring_.options.policy != FilePolicy::keep && !choice_.in_use;
  for (const std::string& folder : plan_.timeline().epoch_folders()) {
    if (reaches_epoch && history::is_within(folder, choice_.folder)) history::drop_watches(folder);
  }
  {
    const StreamEnds ends;
    history::carry_out(changes, turn, aside);
  }
  if (!choice_.in_use) offer_repeats();
  fault_point("undo-end").value();
  turn.append({.action = history::Action::undo_ended,
               .number = reaches_epoch && plan_.verdict().is_exact ? epoch : history::kNoEpoch,
               .length = static_cast<uint64_t>(sys::kernel_clock(CLOCK_REALTIME))});
  for (const std::string& warning : plan_.verdict().warnings) log_warning("{}", warning);
  report(changes, aside, !restoring_.options.image_path.empty());
}

// A download into a cache, say. Nothing tells whose bytes it has gained, so they stay, and all may be the
// job's.
std::vector<history::OwnAppend> Rewind::appends_in_places_left_alone() const {
  const std::vector<Event>& events = plan_.timeline().events();
  const auto began =
      std::ranges::find(events, history::Action::began, [](const Event& each) { return each.record.action; });
  if (began == events.end()) return {};
  const auto places = std::make_unique<history::Places>();
  places->assign(began->record.other);
  std::set<uint32_t> seen;
  std::vector<history::OwnAppend> ranges;
  for (const Description& description : restoring_.image.records.descriptions) {
    if (description.kind != KindId::regular || (description.flags & O_APPEND) == 0) continue;
    const uint32_t index = decode<Regular>(description.state).file;
    const File& file = restoring_.image.file(index);
    const std::string path = restoring_.path(file.path);
    if (file.home != File::Home::named || !file.written || !places->leave_alone(path) ||
        !seen.insert(index).second)
      continue;
    if (struct stat now{}; access(path.c_str(), R_OK) == 0 && stat(path.c_str(), &now) == 0 &&
                           static_cast<uint64_t>(now.st_size) > file.size)
      ranges.push_back({path, file.size, static_cast<uint64_t>(now.st_size)});
  }
  return ranges;
}

void Rewind::offer_repeats() const {
  std::vector<history::OwnAppend> ranges = appends_in_places_left_alone();
  for (const history::Shared& shared : plan_.verdict().shared) {
    if (shared.is_folder) ranges.push_back({shared.path + "/"});
    for (const history::OwnRun& run : shared.own)
      ranges.push_back({shared.path, run.range.from, run.range.to, run.writer, run.was_in_flight});
  }
  const auto map_path = [&](std::string_view path) { return restoring_.path(path); };
  history::offer_repeats(choice_.folder, restoring_.image.records.history.epoch, ranges, map_path).value();
}

void undo_in_turn(const HistoryChoice& choice, const history::Mark& mark,
                  const std::function<void(history::Turn&)>& undo) {
  constexpr int kTries = 8;
  for (int tries = 1;; ++tries) {
    const Status status = attempt([&] {
      history::Turn turn(choice.folder, choice.began ? &*choice.began : nullptr, mark.epoch);
      undo(turn);
    });
    if (status) return;
    if (status.error().os_error == EAGAIN && tries < kTries) continue;
    roll_back(choice);
    fail(status.error());
  }
}

void roll_back(const HistoryChoice& choice) {
  const Status status = attempt([&] {
    if (!history::exists(choice.folder)) return;
    if (history::Timeline::read_as_written(choice.folder, choice.since).events().empty()) return;
    history::Turn turn(choice.folder);
    const StreamEnds ends;
    if (history::roll_back(turn, choice.since)) log_info("the files are again as this restart found them");
  });
  if (!status) log_warning("{}", status.error().within("some files stay as at the checkpoint").message());
}

Status undo_without_image(const std::string& folder, const RestoreOptions& options) {
  return attempt([&] {
    if (!history::exists(history::log_of(folder, 0))) return;
    Restoring restoring{.options = {options.maps, options.policy}};
    HistoryChoice choice{std::filesystem::canonical(folder)};
    restoring.image.records.history = {choice.folder, 0, 0};
    choice.since = history::Timeline::read_as_written(choice.folder, {}).end();
    undo_in_turn(choice, restoring.image.records.history, [&](history::Turn& turn) {
      restoring.writers = {};
      Rewind rewind(restoring, choice, Liveness::dead);
      if (rewind.has_lost_all()) return;
      rewind.object();
      rewind.carry_out(turn);
    });
  });
}

}  // namespace hkc::host::files
