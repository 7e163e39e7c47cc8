// Takes the job's changes back in a Tree, from the last to the first.
#pragma once

#include <set>
#include <span>

#include "src/history/undo/timeline.h"
#include "src/history/undo/tree.h"

namespace hkc::history {

// What the walk could not settle by itself.
struct Walked {
  std::string places;  // Those that the recorder left alone.
  // A folder that this restart takes to have been moved by the user, though the job has renamed it.
  std::string renamed_by_job;
  int64_t last_sign_of_life_ns = 0;
  bool had_unseen_child = false;
  std::vector<Entry*> doomed;           // What the job made. Each comes before the folder that held it.
  std::vector<Entry*> displaced;        // What others have put under a name that the job once used.
  std::set<std::string> changed_refs;   // In repositories that are left alone.
  std::optional<std::string> all_lost;  // Why changes to any file may have gone unrecorded.
};

// Leaves `tree` as it was when `epoch` began. `events` start there.
Walked walk_back(std::span<const Event> events, uint64_t epoch, Tree& tree);

}  // namespace hkc::history
