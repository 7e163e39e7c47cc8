// A snapshot's part in the file history (src/history): it begins an epoch, and tells the recorder of the ways
// in which the app can change a file from then on without opening it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "src/host/records/files.h"
#include "src/host/stopped/descriptors/late_steps.h"

namespace hkc::host::files {

struct EpochRequest {
  // Both are the same for all processes that are saved together. With an empty folder there is no history.
  std::string folder;
  uint64_t id = 0;
  bool exits = false;  // The app will not run on, so its large mappings need no copy.
};

// `records` has the app's descriptors, and gets the mark. Returns 0, or the errno that left it without one.
// The same notes are added to `late`, for a restarted process.
int begin_epoch(const EpochRequest& request, bool has_writable_mappings, LateSteps& late, Records& records);

// In a restarted process. It takes the run's lock beside `folder`. Returns 0 or an errno.
int resume_history(std::string_view folder, std::string_view run_lock);

}  // namespace hkc::host::files
