// Takes the job's files back to where they were at an image, by its file history (src/history/undo/plan.h).
#pragma once

#include <functional>

#include "src/history/repeats/offer/offer.h"
#include "src/history/undo/machines.h"
#include "src/history/undo/plan.h"
#include "src/history/undo/steps/turn.h"
#include "src/host/restart/named_files.h"
#include "src/host/restart/rewind/surroundings.h"

namespace hkc::host::files {

// Its members fail by fail(). While it lives, `restoring` sees files as they will be once it is carried out.
class Rewind {
 public:
  // Makes the plan, which changes nothing.
  Rewind(Restoring& restoring, HistoryChoice choice, Liveness run);
  Rewind(const Rewind&) = delete;
  Rewind& operator=(const Rewind&) = delete;
  ~Rewind();

  // Whether the history knows of all that the job has done to `path` since the image.
  bool knows(const std::string& path) const;
  bool has_lost_all() const;

  // Refuses the restart if something is in the way. Under an override, it only warns.
  void object();
  // Adds one from the image's own table of files.
  void add(const Repair& repair);

  // One line for each change.
  std::vector<std::string> describe();
  // It must have been planned during this turn. If it fails, the caller rolls it back.
  void carry_out(history::Turn& turn);

 private:
  history::Timeline read_timeline();
  void object_to_live_run();
  std::string choose_aside_folder() const;
  std::vector<history::OwnAppend> appends_in_places_left_alone() const;
  void offer_repeats() const;

  Restoring& restoring_;
  const HistoryChoice choice_;
  const Liveness run_;
  const Surroundings surroundings_;
  const history::LocalDisks disks_;
  bool is_new_machine_ = false;  // The job ran on several, and this is none of them.
  std::string first_unknown_;    // A file that has changed in an epoch after one that was deleted.
  history::Plan plan_;
};

// Calls `undo` under the lock of the chosen history, which is made if it is new. `undo` plans and carries
// out, and is called again if another process appends to a file in between. If it fails, this rolls it back,
// and fails by fail().
void undo_in_turn(const HistoryChoice& choice, const history::Mark& mark,
                  const std::function<void(history::Turn&)>& undo);

// Puts the files back as this restart found them, unless the program has changed one. Only warns if it can't.
void roll_back(const HistoryChoice& choice);

// For a run that has died before its first image: undoes all that it did. If `folder` has no epoch 0, or that
// has been given up, it does nothing. The caller knows that the run is dead.
Status undo_without_image(const std::string& folder, const RestoreOptions& options);

}  // namespace hkc::host::files
