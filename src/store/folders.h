// The folders of the levels, and the two small files in HKC_DIR that lead to node-local storage.
#pragma once

#include <string>
#include <vector>

#include "src/base/error.h"
#include "src/store/levels/records.h"

namespace hkc::store {

std::string name_of(const std::string& path);
std::string folder_of(const std::string& path);
// The names in a folder, or none if it can't be listed.
std::vector<std::string> names_in(const std::string& folder);

// HKC_NODE, or the host's name.
std::string node_name(const Settings& settings);

// One node's folders for one HKC_DIR.
struct Folders {
  std::string shared;
  std::string node;
  std::string local;  // Empty if this HKC_DIR has never had a node-local level.

  // Makes nothing. An empty `local_dir` means the one that was last used.
  static Folders find(const std::string& shared, const std::string& local_dir, const std::string& node);

  std::string of(Level level) const;
  std::string path(const Place& place) const { return of(place.level) + "/" + place.name; }
  // False if the local folder is missing, or is not this user's alone.
  bool has_local() const;
  // Returns of(level), or fail()s.
  std::string make(Level level) const;
};

// Adds the earlier ones of the newest `keep`, and makes `local_dir` the one that was last used. May run while
// threads are stopped.
Status write_note(const std::string& shared, Note note, const std::string& local_dir, unsigned keep);
std::string note_name(const Note& note);
// Those among `names`, the files of `shared`.
std::vector<Note> read_notes(const std::string& shared, const std::vector<std::string>& names);

// The highest number among the images of one run in `shared`, or 0. Runs in containers may share a stem.
uint64_t last_shared(const std::string& shared, const std::string& stem, const std::string& run);

// Whether a level that gets every so many checkpoints, and last got number `last`, should get this one.
constexpr bool is_due(unsigned every, uint64_t last, uint64_t sequence) {
  return every != 0 && sequence / every > last / every;
}

}  // namespace hkc::store
