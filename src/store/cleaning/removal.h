// Deletes all that the store holds of some runs, for jobs that have ended.
//
// What is the user's stays: an image that was renamed or copied, with its bases and its file history, and all
// that restarts have set aside. So does a file that can't be opened, since it may be of any run.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "src/store/folders.h"
#include "src/store/sets.h"

namespace hkc::store {

struct Scope {
  bool node_only = false;  // The images in HKC_DIR stay.
  bool dry_run = false;    // Nothing is deleted.
};

struct Removed {
  std::vector<std::string> paths;  // Of images and parity files.
  uint64_t bytes = 0;
};

// All of it fail()s on an error.
class Removal {
 public:
  // Finds the files, and changes nothing.
  Removal(Folders folders, const std::set<std::string>& runs, const Scope& scope);

  bool touches_shared_folder() const { return !gone_from_shared_.empty(); }
  // Deltas go before their bases, so an interruption leaves whole checkpoints.
  Removed carry_out() const;

 private:
  void find_images(Level level, const std::set<std::string>& runs);
  void find_parity(const std::set<std::string>& runs);
  void find_bookkeeping(const std::set<std::string>& runs);

  const Folders folders_;
  const Scope scope_;
  Removed found_;
  std::vector<std::string> bookkeeping_;   // Notes and locks.
  std::set<Checkpoint> gone_from_shared_;  // Those whose image or note leaves HKC_DIR.
};

// For a run without MPI that has finished. If its newest image on this node has yet to reach HKC_DIR, which
// gets `every` so many, this asks hkc-flush to clear the node afterwards, and returns true.
bool leave_to_flusher(const Folders& folders, const std::string& run, unsigned every);
// For hkc-flush, once it has copied an image. `lock` is its flush lock.
void clear_if_left_to_flusher(const Folders& folders, const std::string& run, unsigned every, int lock);

}  // namespace hkc::store
