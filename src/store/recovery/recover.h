// Chooses the checkpoint to restart from, and has what is lost of it rebuilt from the other levels.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "src/base/error.h"
#include "src/base/settings/settings.h"
#include "src/store/levels/peers.h"
#include "src/store/recovery/catalog.h"
#include "src/store/sets.h"

namespace hkc::store {

struct RecoveryOptions {
  std::string job;  // Only checkpoints with this job name. Empty: any.
  // False passes over a checkpoint. It must answer alike on every rank.
  std::function<bool(const Checkpoint&)> accept;
  bool any_owner = false;
  // False trusts an image that is in place and opens. That saves reading it twice.
  bool verify = true;
  // For newest_checkpoint(). False leaves this node's folder out, so that every node answers alike.
  bool this_node = true;
  Catalog* catalog = nullptr;  // For newest_checkpoint(), if the caller asks more than once.
};

struct Recovered {
  Checkpoint checkpoint;
  std::string path;  // This rank's image, with its bases beside it.
};

// In all three, `target` is an HKC_DIR, or one image, which stands for its checkpoint alone. No value means
// that there is no checkpoint, as in a folder that does not exist.

// The newest that was ever whole, as far as one process can tell, though it may be lost by now. Reads no data
// and logs nothing. Its `ranks` says which recover() to call.
Result<std::optional<Checkpoint>> newest_checkpoint(const Settings& settings, const std::string& target,
                                                    const RecoveryOptions& options = {});

// Finds the newest checkpoint that can be had, and rebuilds what is lost or damaged from the cheapest level.
// Rank 0 logs what was done and passed over. An error means that there were checkpoints and all are lost
// (ENODATA), or that the newest has another number of ranks. Every rank calls it, and all get the same
// checkpoint or the same error, which one of them should print.
Result<std::optional<Recovered>> recover(Peers& peers, const Settings& settings, const std::string& target,
                                         const RecoveryOptions& options = {});
// For a program without MPI.
Result<std::optional<Recovered>> recover(const Settings& settings, const std::string& target,
                                         const RecoveryOptions& options = {});

}  // namespace hkc::store
