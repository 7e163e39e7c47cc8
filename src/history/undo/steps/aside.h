// The folder in which one restart keeps what it takes out of the job's files, each under its own path.
#pragma once

#include "src/history/undo/changes.h"
#include "src/history/undo/disk.h"

namespace hkc::history {

// The folder is made when it is first needed. Everything here fails by fail().
class Aside {
 public:
  Aside(std::string folder, Unsynced& unsynced) : folder_(std::move(folder)), unsynced_(unsynced) {}

  // Makes `folder`, which lies in this one, and those above it.
  void make_folders(const std::string& folder);
  // A free name for what is at `path`, in a folder that is there.
  std::string reserve(const std::string& path);

  // These return the copy's path.
  std::string keep_whole(const std::string& path);
  // NAME.tail holds what is cut off.
  std::string keep_tail(const Edit& edit);
  // The bytes that an edit appends, by which a later walk tells whether it was made.
  std::string keep_added(const Edit& edit);
  // NAME is the whole file. A very large one gives NAME.changes, with only `ranges`, each at its own offset.
  std::string keep_ranges(const Edit& edit, const std::vector<Range>& ranges);

 private:
  std::string keep_part(const Edit& edit, const char* extension, const std::vector<Range>& ranges,
                        uint64_t start);

  std::string folder_;
  Unsynced& unsynced_;
  std::set<std::string> made_;
  std::set<std::string> reserved_;
};

}  // namespace hkc::history
