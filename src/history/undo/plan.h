// Undoing a job's changes to files. docs/internals/file-history.md explains the whole.
//
//   timeline   reads the logs,
//   walk       takes their changes back in a Tree, a view of the file system that touches nothing,
//   review     leaves out what is the work of others, and finds the reasons to refuse,
//   changes    compares the view with the disk,
//   carry_out  makes the disk match it, and records its own steps in the log, and
//   roll_back  reverses those steps if the restart then fails.
//
// A Plan holds the first three. Its owner can look at files as they will be, and add repairs of its own.
// Everything here fails by fail().
#pragma once

#include "src/history/undo/changes.h"
#include "src/history/undo/review.h"

namespace hkc::history {

class Plan {
 public:
  // `timeline` starts at `epoch`.
  Plan(Timeline timeline, uint64_t epoch, const Circumstances& circumstances);

  const Timeline& timeline() const { return timeline_; }
  const Verdict& verdict() const { return verdict_; }

  // What will be at `path`, or null. It follows a symbolic link that is on the disk.
  const Inode* find(const std::string& path);

  // Repairs. `path` must lead to a file, except that rewrite() makes one if its folder is there.
  void cut(const std::string& path, uint64_t size);
  void rewrite(const std::string& path, const FileState& state, Overlay contents);

  Changes changes(const std::string& history, const std::string& borrowed) {
    return compare(tree_, history, borrowed);
  }

 private:
  Inode* follow(const std::string& path);

  Timeline timeline_;
  Tree tree_;
  Verdict verdict_;
};

// As stat() will give it.
struct stat status_of(const Inode& inode);

}  // namespace hkc::history
