// Git repositories that were there before the job. They are left alone, and their work trees are not. If the
// job has checked something out or committed since the checkpoint, an undo would leave the two at odds: the
// rerun's `git checkout` would then do nothing, and the job would go on with the wrong files.
#pragma once

#include "src/history/recorder/lookup/places.h"
#include "src/history/undo/review.h"

namespace hkc::history {

// Adds an obstacle for each repository whose refs the job has changed and whose work tree goes back, and a
// warning for each other one. Call it when `tree` is settled.
void review_repositories(Tree& tree, const Walked& walked, const Places& places,
                         const Circumstances& circumstances, Verdict& verdict);

}  // namespace hkc::history
