// Retention: which of a run's checkpoints stay in one storage, and the deletion of the rest. Images, sets and
// buffer snapshots all go through here. The caller describes what there is, and this file decides.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "src/base/error.h"

namespace hkc::store {

struct StoredCheckpoint {
  std::string name;                // Checkpoints with one name stay or go together.
  std::vector<std::string> bases;  // The names of those that it is a delta of. Ranks may differ in that.
  uint64_t bytes = 0;
  bool complete = true;            // Only a complete one counts towards the limits, and is kept by them.
  bool required = false;           // It stays on top of what the limits keep.
  std::vector<std::string> files;  // The paths that this process deletes when it expires, in this order.
};

struct RetentionLimits {
  unsigned keep = 0;       // 0: all.
  uint64_t max_bytes = 0;  // 0: no limit.
  std::string pinned;      // The name of a checkpoint that stays, and that counts towards `max_bytes`.
};

struct RetentionVerdict {
  std::vector<std::string> expired;  // Newest first.
  uint64_t kept_bytes = 0;           // Of those that count.
};

// Whatever the limits, these stay: the newest complete checkpoint, the pinned one, the required ones, and the
// bases of all that stay. With neither limit, nothing expires. Touches no file.
RetentionVerdict find_expired(const std::vector<StoredCheckpoint>& newest_first,
                              const RetentionLimits& limits);

// Deletes the expired checkpoints, and returns `kept_bytes`. It goes from the newest to the oldest and stops
// at the first error, so that no delta is left without its base.
Result<uint64_t> apply_retention(const std::vector<StoredCheckpoint>& newest_first,
                                 const RetentionLimits& limits);

// Stops at the first error. It is none if a file is gone already.
Status delete_files(const std::vector<std::string>& paths);

}  // namespace hkc::store
