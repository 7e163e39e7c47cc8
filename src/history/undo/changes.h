// The difference between a Tree and the disk.
#pragma once

#include "src/history/undo/tree.h"

namespace hkc::history {

// A change to the contents of a file that is on the disk.
struct Edit {
  const Entry* entry = nullptr;
  std::vector<Range> differing;  // Below both its real and its wanted size.

  const Inode& file() const { return *entry->inode; }
  const std::string& real_path() const { return entry->real_path(); }
  bool only_cuts() const { return differing.empty() && file().wanted.size < file().real_size(); }
};

struct Placement {
  const Entry* entry = nullptr;
  std::string path;
  std::string staging_folder;  // A folder that stays put, on the same file system as `path`.
  bool is_copy = false;        // A file that can't be moved or linked from where it is.
};

struct Changes {
  std::vector<Edit> edits;
  std::vector<const Entry*> leaving;  // They are set aside.
  // Names that are simply deleted, each with another name of its file that stays or is set aside.
  std::vector<std::pair<const Entry*, const Entry*>> spare_links;
  std::vector<Placement> arriving;  // They are moved or made. A folder comes before what it holds.
  std::vector<const Entry*> with_new_attributes;
};

// What lies in `history` is not set aside again. `borrowed`, if given, is another run's history, which is
// only read.
Changes compare(Tree& tree, const std::string& history, const std::string& borrowed);

struct ListedChange {
  std::string path;
  std::string text;  // As in "cut /job/log back to 12 bytes".
};
std::vector<ListedChange> list_changes(const Changes& changes);

// Whether rename() and link() work between these folders.
bool share_a_mount(const std::string& first, const std::string& second);

}  // namespace hkc::history
