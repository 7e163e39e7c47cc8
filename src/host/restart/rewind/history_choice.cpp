#include "src/host/restart/rewind/history_choice.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "src/base/hash.h"
#include "src/base/settings/settings.h"
#include "src/history/options/options.h"
#include "src/history/undo/paths.h"
#include "src/history/undo/steps/turn.h"
#include "src/host/stopped/descriptors/system.h"

namespace hkc::host::files {
namespace {

using history::is_within;
using Reach = history::Timeline::Reach;

bool is_reachable(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

// Where it is or, failing that, where it would be. A history that is still in its old place comes before one
// beside a copy of the image, which may be out of date.
std::string find_history(const Restoring& restoring) {
  const std::string& marked = restoring.image.records.history.folder;
  const std::string name(name_of(marked));
  const std::string beside = parent_of(restoring.options.image_path) + "/" + name;
  const std::array places{restoring.path(marked), beside, settings().dir + "/" + name, marked};
  const auto found = std::ranges::find_if(places, is_reachable);
  const std::string& place = found != places.end()                ? *found
                             : is_reachable(parent_of(places[0])) ? places[0]
                                                                  : beside;
  std::error_code ignored;
  const std::string canonical = std::filesystem::weakly_canonical(place, ignored);
  return canonical.empty() ? place : canonical;
}

bool are_one(const std::string& first, const std::string& second) {
  struct stat a{};
  struct stat b{};
  return stat(first.c_str(), &a) == 0 && stat(second.c_str(), &b) == 0 && same_inode(a, b);
}

// Whether a map leads to a copy of something that the job writes, while the original is still there.
bool writes_to_copies(const Restoring& restoring, const history::Timeline& timeline) {
  const Records& records = restoring.image.records;
  return std::ranges::any_of(restoring.options.maps, [&](const PathMap& map) {
    const auto writes = [&](const File& file) { return file.written && is_within(file.path, map.from); };
    const auto changes = [&](const history::Event& event) { return is_within(event.record.path, map.to); };
    return is_reachable(map.from) && !are_one(map.from, map.to) &&
           (is_within(records.directory, map.from) || std::ranges::any_of(records.files, writes) ||
            std::ranges::any_of(timeline.events(), changes));
  });
}

// Each rank, and each further try with the same flags, must find the same name.
std::string name_branch(const std::string& source, const history::Mark& mark, std::span<const PathMap> maps) {
  std::string key = fmt::format("{} {}", mark.epoch, mark.id);
  for (const PathMap& map : maps) key += '\0' + map.from + '\0' + map.to;
  return fmt::format("{}-{:08x}{}", history::stem_of_history(source),
                     static_cast<uint32_t>(hash_bytes(key).low), history::kHistoryExtension);
}

// It gives the recorder the options that the run had, or else the present ones.
history::Record first_record(const history::Timeline& source, const history::Mark& mark) {
  history::Record began{.action = history::Action::began, .number = mark.id};
  const std::vector<history::Event>& events = source.events();
  const bool is_known = !events.empty() && events[0].record.action == history::Action::began;
  began.other = is_known ? events[0].record.other : history::places_for(settings());
  began.length = is_known ? events[0].record.length : settings().history_limit;
  return began;
}

}  // namespace

std::optional<HistoryChoice> choose_history(const Restoring& restoring, Liveness run) {
  const history::Mark& mark = restoring.image.records.history;
  if (mark.folder.empty()) return std::nullopt;
  const RestoreOptions& options = restoring.options;
  const history::PathMapper map_path = [&](std::string_view path) { return restoring.path(path); };
  const std::string source = find_history(restoring);
  history::Timeline timeline;
  const Result<Reach> reach = attempt([&] { return timeline.read(source, mark, map_path); });
  if (!reach) object_to_restart(options, reach.error());

  HistoryChoice choice{source};
  const bool is_alive = run == Liveness::alive || history::is_in_use(source);
  if (!reach || *reach != Reach::whole) {
    choice = {name_branch(source, mark, {}), reach && *reach == Reach::partial ? source : ""};
  } else if ((is_alive && options.policy != FilePolicy::check) ||
             (are_one(source, mark.folder) && writes_to_copies(restoring, timeline))) {
    choice = {name_branch(source, mark, options.maps), source};
  }
  if (choice.folder != source) choice.began = first_record(timeline, mark);
  const std::string needed = is_reachable(choice.folder) ? choice.folder : parent_of(choice.folder);
  const bool is_optional = options.policy == FilePolicy::keep || (choice.began && choice.borrowed.empty());
  if (is_optional && access(needed.c_str(), W_OK) != 0) return std::nullopt;
  if (choice.began) {
    timeline = {};
    timeline.read(choice.folder, mark, map_path);
    choice.is_complete =
        (reach && *reach == Reach::whole) ||
        std::ranges::any_of(timeline.events(), [&](const history::Event& event) {
          return event.record.action == history::Action::undo_ended && event.record.number == mark.epoch;
        });
  }
  choice.in_use = history::is_in_use(choice.folder);
  choice.since = timeline.end();
  return choice;
}

}  // namespace hkc::host::files
