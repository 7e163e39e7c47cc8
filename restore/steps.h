// hkc-restart for a job script with running steps, or for a task of such a step. The hub starts the tasks'
// restarts when the script's has named them (src/jobs/steps/protocol.h), and all go through the same votes:
// loaded, the script's files undone, the tasks' files undone, and files opened.
#pragma once

#include <functional>

#include "restore/image/checked_image.h"
#include "restore/options.h"

namespace hkc::restore {

// Calls the hub if the image has a part in one, and gives the job the new hub's name. fail()s if it can't.
void call_hub(CheckedImage& checked, const Options& options);
// One vote, if there is a hub. The error has ENODATA if the images of a step are lost.
Status meet_steps(const CheckedImage& checked);
// Has `undo` run in its turn.
Status undo_with_steps(const CheckedImage& checked, const std::function<Status()>& undo);

// For a task whose restart has failed.
void tell_hub_of(const Error& failure);

}  // namespace hkc::restore
