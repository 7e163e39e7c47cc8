// Reads a history's logs (format/records.h) as one list of events, with every path as it is called today.
#pragma once

#include <compare>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "src/history/format/records.h"

namespace hkc::history {

// Says where a path of the image is today.
using PathMapper = std::function<std::string(std::string_view)>;

// The file or folder `from` is now at `to`.
struct Move {
  std::string from;
  std::string to;
};

struct Position {
  uint64_t epoch = 0;
  uint64_t offset = 0;

  auto operator<=>(const Position&) const = default;
};

// A Tally, with what is known of the process that kept it.
struct Writes {
  Tally tally;
  uint64_t writer = 0;       // The same for all of one process's tallies.
  bool may_be_stale = true;  // It was kept under another boot, whose machine may have failed.
};

struct Event {
  Record record;  // Where `other` names a file in kept/, it is that file's whole path.
  std::string_view data;
  Position at;
  std::optional<Writes> writes;  // If the record names a tally.
  // The files that it concerns, if the job ran on several machines (machines.h).
  enum class Scope : uint8_t { all, shared, local, none };
  Scope scope = Scope::all;
  int64_t written_ns = 0;  // Known only for the last of a log.
};

// Everything here fails by fail(), as it does if the history is damaged or is not this user's alone.
class Timeline {
 public:
  enum class Reach {
    none,     // The folder is missing, or has never had the mark's epoch.
    partial,  // The mark's epoch has been deleted, and only later ones were read.
    whole,
  };

  // Adds the events of `folder` from the start of the mark's epoch, less those that were cancelled.
  Reach read(const std::string& folder, const Mark& mark, const PathMapper& map_path);
  // The events from `since` on, with the paths that they were written with.
  static Timeline read_as_written(const std::string& folder, Position since);

  const std::vector<Event>& events() const { return events_; }
  std::vector<Event>& events() { return events_; }
  // The end of the last good frame that was read.
  Position end() const { return end_; }
  // The folders of the epochs that were read.
  const std::vector<std::string>& epoch_folders() const { return epoch_folders_; }

 private:
  void read_log(const std::string& folder, uint64_t epoch, bool follows_one);
  void add_unseen_changes(std::span<const std::string> epoch_folders);
  std::string_view map_log(const std::string& path);

  std::vector<Event> events_;
  size_t own_events_from_ = 0;  // The first event of the folder that is being read.
  Position end_;
  bool was_given_up_ = false;  // Of the log that was read last.
  std::vector<std::string> epoch_folders_;
  std::vector<std::shared_ptr<void>> mappings_;  // The events' data lies in these.
};

}  // namespace hkc::history
