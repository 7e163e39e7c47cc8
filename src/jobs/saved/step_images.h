// Keeps the images of a script's steps together with the script's own. Those of one checkpoint have one time.
// A running step expires its own; nothing else would delete those of a step that has ended.
//
// All of it fail()s on an error.
#pragma once

#include <set>
#include <string>

#include "src/base/settings/settings.h"

namespace hkc::jobs {

// The script's image may be safe long before its tasks' are. So from before the first is written until the
// last is safe, a file marks the checkpoint as unfinished.
void mark_unfinished(const Settings& settings, uint64_t created_ns);
void mark_finished(const Settings& settings, uint64_t created_ns);
// Deletes the script's images that are marked so, and the marks. None may be on its way.
void delete_unfinished(const Settings& settings);

struct Swept {
  std::set<std::string> gone;  // Runs of which nothing is needed any more, on the nodes either.
  bool has_left_some = false;
};
// Deletes the images in HKC_DIR of the job's steps that no image of a script needs, except those of
// `running`.
Swept sweep_step_images(const Settings& settings, const std::set<std::string>& running);

// The runs of the steps in the images of these runs.
std::set<std::string> step_runs_of(const Settings& settings, const std::set<std::string>& runs);

}  // namespace hkc::jobs
