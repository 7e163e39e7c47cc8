// Which file history a restart undoes, and which one the restarted process goes on with.
//
// As a rule both are the image's own. But a run that goes on beside the first, in copies of its files or
// under an override while the first is alive, must not have the other's changes undone for it. It gets a
// branch: a history of its own, which starts at the image's epoch. So does a run whose history is missing.
#pragma once

#include "src/history/undo/timeline.h"
#include "src/host/restart/liveness.h"
#include "src/host/restart/restoring.h"

namespace hkc::host::files {

struct HistoryChoice {
  std::string folder;    // Where the undo and the restarted process are recorded.
  std::string borrowed;  // For a branch, the image's history if there is one. It is only read.
  std::optional<history::Record> began;  // For a branch, its first record.
  bool is_complete = true;  // Together, the two know of all that the job has done since the image.
  bool in_use = false;      // A live process records in `folder`.
  history::Position since;  // The end of `folder` before this restart.
};

// Empty if the image has no history, and none can be made. Changes nothing, and fails by fail().
std::optional<HistoryChoice> choose_history(const Restoring& restoring, Liveness run);

}  // namespace hkc::host::files
