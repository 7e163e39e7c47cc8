// A job whose ranks run on several machines has one log, in which a path on a local disk means another file
// on each of them. Each machine then undoes its own changes to such files.
#pragma once

#include <map>

#include "src/history/undo/timeline.h"

namespace hkc::history {

// Whether `path`, which exists, lies on a kind of file system that no other machine sees.
bool is_on_local_disk(const std::string& path);

class LocalDisks {
 public:
  // All machines see the file system of `history`, whatever its kind.
  explicit LocalDisks(const std::string& history);

  // `path` need not exist.
  bool hold(const std::string& path) const;

 private:
  bool hold_folder(const std::string& folder) const;

  dev_t shared_ = 0;
  mutable std::map<std::string, bool> folders_;
};

// Whether several machines ran the job at one time.
bool spans_machines(std::span<const Event> events);

// Drops the events about other machines' local files, and sets Event::scope.
void keep_to_machine(std::vector<Event>& events, uint32_t machine, const LocalDisks& disks);

}  // namespace hkc::history
