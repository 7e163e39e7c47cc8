// The store decides where images go, what they are called and how long they stay. It is the only code that
// deletes them. src/image deals with the inside of one file.
//
// A *run* is one start of a program, with all its restarts. A *checkpoint* is one image, or a *set* with an
// image for each rank. A *level* is a place that holds checkpoints: the node's own disk, a partner node,
// parity across nodes, or the shared folder HKC_DIR.
//
// An image goes through three steps:
//
//   1. next_destination() gives its folder and its number.
//   2. The caller writes and commits it. If it turns out to be of no use, discard() deletes it.
//   3. It is published: old checkpoints are deleted, and the new one is copied to the levels that are due.
//      For a single image, publish() does that. For a set, each rank's Keeper does (levels/keeper.h).
//
// Before a restart, recovery/recover.h finds the newest checkpoint that the levels can still provide.
//
// The store keeps no index. Each decision starts from a Survey of the files that are there, so a crash at
// any point leaves nothing to repair. While a job runs, only retention.h deletes a published image, and
// never before a newer checkpoint is complete in the same storage. After its end, cleaning/removal.h does.
//
// Nothing here may run while the program's threads are stopped, except discard().
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "src/base/error.h"
#include "src/base/settings/settings.h"
#include "src/store/listing.h"
#include "src/store/publication.h"

namespace hkc::store {

struct RunId {
  std::string uuid;
  std::string stem;              // "<program>-<pid>".
  std::optional<uint32_t> rank;  // If the run's checkpoints are sets.
};

struct Destination {
  std::string folder;  // A delta's base must lie here too.
  std::string stem;    // The image's name up to "-<sequence>".
  uint64_t sequence = 0;
  std::string run_lock;  // The path of the lock that shows that this process is alive.
};

// Where the run's next image goes: this node's folder, or HKC_DIR. Makes both. The number is above `last`,
// and above that of every image of the stem that this node can see. A set takes the highest of its ranks'.
Result<Destination> next_destination(const Settings& settings, const RunId& run, uint64_t last, bool exiting);

// The highest sequence number of `stem` that this node can see at any level, or 0.
Result<uint64_t> last_sequence(const Settings& settings, const std::string& stem);

// The newest image of `run` that this node can see, among those whose names have `pid` in them.
std::optional<ListedImage> newest_image_of(const Settings& settings, const std::string& run, int pid);

// An error if one of the levels needs other ranks.
Status check_levels_alone(const Settings& settings);

// Deletes an image that was committed, but will not be published.
void discard(const std::string& image) noexcept;

// Publishes an image that is not part of a set. A flush to HKC_DIR goes on in the background. The image is
// safe already, so whatever goes wrong is only a warning. Any process may call this, on one thread at a time.
void publish(const Publication& publication);

}  // namespace hkc::store
