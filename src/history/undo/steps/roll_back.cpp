#include "src/history/undo/steps/roll_back.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <ranges>

#include "src/base/fault.h"
#include "src/base/log.h"
#include "src/history/undo/contents.h"
#include "src/history/undo/disk.h"
#include "src/history/undo/machines.h"
#include "src/history/undo/paths.h"

namespace hkc::history {
namespace {

using Steps = std::vector<const Event*>;

struct Attempt {
  std::vector<Steps> phases;
  std::vector<const Event*> claims;  // The undo_ended records.
  std::vector<const Event*> notes;   // What the restarted process found open.
  bool program_ran = false;
};

// `streams` are those that the process has as its standard output or error, where hkc says why it failed.
bool changes_a_file(const Event& event, bool has_resumed, const std::set<std::string>& streams) {
  const Record& record = event.record;
  switch (record.action) {
    case Action::touched: return has_resumed && (record.length & (kSetsAttributes | kMaps)) != 0;
    case Action::tallied: return !streams.contains(record.path) && event.writes->tally.last_write_ns != 0;
    case Action::began:
    case Action::sealed:
    case Action::overwritten:
    case Action::lost: return has_resumed;
    case Action::held:
    case Action::resumed:
    case Action::cancelled: return false;
    default: return true;
  }
}

Attempt sort_events(const std::vector<Event>& events) {
  Attempt found;
  std::set<std::string> streams;
  bool in_undo = false;
  bool has_resumed = false;
  for (const Event& event : events) {
    const Record& record = event.record;
    if (record.action == Action::undo_began || record.action == Action::undo_ended) {
      in_undo = record.action == Action::undo_began;
      if (!in_undo) found.claims.push_back(&event);
    } else if (record.action == Action::undo_phase) {
      found.phases.emplace_back();
    } else if (in_undo) {
      const bool is_step = record.action != Action::moved && record.action != Action::cancelled;
      if (is_step && !found.phases.empty()) found.phases.back().push_back(&event);
    } else if (!found.claims.empty()) {
      if (record.action == Action::touched && (record.length & kStream) != 0) streams.insert(record.path);
      found.program_ran |= changes_a_file(event, has_resumed, streams);
      has_resumed |= record.action == Action::resumed;
      if (record.action > Action::sealed && record.action != Action::cancelled) found.notes.push_back(&event);
    }
  }
  std::erase_if(found.phases, [](const Steps& steps) { return steps.empty(); });
  return found;
}

void write_back(const std::string& copy, uint64_t copy_starts_at, Range range, int out) {
  const Fd source = open_file(copy, O_RDONLY).value();
  write_range({}, source.get(), {range.from - copy_starts_at, range.to - copy_starts_at},
              {out, range.from, UINT64_MAX});
}

void uncut(const Record& record) {
  const Range tail{record.number, record.before.size};
  if (is_copy_of_range(record.other, record.path, tail)) return;
  const Fd file = open_exclusively(record.path);
  if (state_at(record.path).size != tail.from) {
    fail(error("{} has been written since it was cut back; the rest is in {}", printable(record.path),
               printable(record.other)));
  }
  write_back(record.other, tail.from, tail, file.get());
  set_time(record.path, record.before.modified_ns);
}

void unappend(const Record& record) {
  const uint64_t size = state_at(record.path).size;
  const Range added{record.before.size, std::min(size, record.number)};
  if (added.from >= added.to || !is_copy_of_range(record.other, record.path, added)) return;
  const Fd file = open_exclusively(record.path);
  if (state_at(record.path).size > added.to)
    fail(error("another process has appended to {}", printable(record.path)));
  require(ftruncate(file.get(), static_cast<off_t>(added.from)), "set the size of", record.path);
  set_time(record.path, record.before.modified_ns);
}

void unremove(const Record& record) {
  if (exists(record.path)) return;
  if (S_ISREG(record.before.mode)) {
    copy_file(record.other, record.path);
  } else {
    make_name(record.path, record.before.mode, record.other);
  }
  set_attributes(record.path, record.before);
}

// The step may never have been carried out.
void reverse(const Record& record) {
  const std::string& path = record.path;
  switch (record.action) {
    case Action::created:
      if (exists(path) && ((state_at(path).mode ^ record.before.mode) & S_IFMT) == 0)
        require(std::remove(path.c_str()), "remove", path);
      return;
    case Action::renamed:
      // If both are there, the move was either never made, or another process has taken the old name.
      if (!exists(record.other) || (exists(path) && state_at(path).inode == record.before.inode)) return;
      return move_name(record.other, path);
    case Action::removed: return unremove(record);
    case Action::unlinked:
      if (!exists(path)) require(link(record.other.c_str(), path.c_str()), "make", path);
      return;
    case Action::cut: return uncut(record);
    case Action::overwritten:
      return write_back(record.other, 0, {record.number, record.number + record.length},
                        open_file(path, O_WRONLY).value().get());
    case Action::touched:
      if (!record.other.empty()) return unappend(record);
      // Only a size that the undo set goes back. Any other is the work of another process.
      if ((record.length & kWrites) != 0 && state_at(path).size > record.before.size &&
          state_at(path).size <= record.number)
        require(truncate(path.c_str(), static_cast<off_t>(record.before.size)), "set the size of", path);
      return (record.length & kWrites) != 0 ? set_time(path, record.before.modified_ns)
                                            : set_attributes(path, record.before);
    default: return;
  }
}

// Adds to `reversed`, and leaves the first failure in `outcome`. Returns whether earlier phases may follow.
bool reverse_phase(const Steps& phase, Steps& reversed, Status& outcome) {
  Unsynced unsynced;
  bool may_go_on = true;
  for (auto step = phase.rbegin(); may_go_on && step != phase.rend(); ++step) {
    const Record& record = (*step)->record;
    const Status status = attempt([&] {
      fault_point(fmt::format("roll-back-{}", reversed.size() + 1)).value();
      reverse(record);
    });
    if (status) {
      reversed.push_back(*step);
      unsynced.add_name(record.path);
      if (record.action != Action::renamed && S_ISREG(record.before.mode)) unsynced.add_contents(record.path);
    } else {
      if (outcome) outcome = status;
      // No other step rests on a cut or an append.
      may_go_on = record.action == Action::cut || (record.action == Action::touched && !record.other.empty());
    }
  }
  unsynced.sync();
  return may_go_on;
}

// What was set aside is in the job's files again.
void tidy(const Steps& steps, const std::string& undone) {
  std::set<std::string, std::greater<>> folders;
  for (const Event* step : steps) {
    const Record& record = step->record;
    const bool is_link = record.action == Action::removed && S_ISLNK(record.before.mode);
    if (is_link || !is_within(record.other, undone)) continue;
    if (record.action == Action::unlinked || record.action == Action::created) continue;
    if (record.action != Action::renamed) unlink(record.other.c_str());
    for (std::string folder = parent_of(record.other);
         is_within(folder, undone) && folders.insert(folder).second;)
      folder = parent_of(folder);
  }
  for (const std::string& folder : folders) rmdir(folder.c_str());
}

}  // namespace

bool roll_back(Turn& turn, Position since) {
  Timeline timeline = Timeline::read_as_written(turn.folder(), since);
  keep_to_machine(timeline.events(), this_machine(), LocalDisks(turn.folder()));
  const Attempt undo = sort_events(timeline.events());
  if (undo.program_ran || undo.phases.empty()) return false;
  // These would be untrue as soon as the first step is reversed.
  for (const Event* event : undo.notes) turn.cancel(event->at);
  for (const Event* event : undo.claims) turn.cancel(event->at);
  turn.sync();

  Status outcome;
  Steps reversed;
  for (const Steps& phase : undo.phases | std::views::reverse) {
    const size_t first = reversed.size();
    const bool may_go_on = reverse_phase(phase, reversed, outcome);
    // A walk can tell which steps stand only within one phase, so the next waits until these are cancelled.
    for (const Event* step : std::span(reversed).subspan(first)) turn.cancel(step->at);
    turn.sync();
    if (!may_go_on) break;
  }
  outcome.value();
  tidy(reversed, undone_folder(turn.folder()));
  return true;
}

}  // namespace hkc::history
