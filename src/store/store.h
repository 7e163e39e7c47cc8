// Storage levels: where a checkpoint is written, how it is copied on, and how it is found again. The
// library hkc_store links nothing new: ISA-L is loaded when parity is first needed.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "src/base/error.h"
#include "src/base/settings/settings.h"
#include "src/store/levels/peers.h"
#include "src/store/sets.h"

namespace hkc::store {

// ---- In the process that is saved.

// Where its next image goes: this node's folder, or HKC_DIR. Makes both. An image before an exit goes
// straight to HKC_DIR if that is a level. A delta's base must lie in the folder that this gives.
Result<std::string> write_folder(const Settings& settings, bool exiting);

// The highest sequence number of `stem` ("<program>-<pid>", with no rank) that this node can see at any
// level, or 0. A set needs a number above what every rank sees.
Result<uint64_t> last_sequence(const Settings& settings, const std::string& stem);

// The HKC_DIR that an image belongs to: its own folder, unless it lies in node-local storage.
std::string home_folder(const std::string& image);

// All that a Keeper must know of this rank's new image, as bytes that may go to another process. `origin` is
// the image that the rank was restarted from, if any.
std::string hand_over(const Settings& settings, const std::string& image, const std::string& origin,
                      bool exiting);

// ---- In each rank's proxy.

// Copies sets to the levels that are due, and deletes old ones, on a thread of its own, which alone uses
// `peers`. It logs what goes wrong, and never ends the job.
class Keeper {
 public:
  explicit Keeper(Peers& peers);
  // Without finish(), make the calls of `peers` fail first.
  ~Keeper();

  // Every rank calls this with its hand_over(), once every image of the set is safe. Returns at once.
  void add(const std::string& handed_over);
  // Every rank calls this before the job ends, with status 75 too. Waits for the copying, at full speed.
  void finish();

 private:
  class State;
  std::unique_ptr<State> state_;
};

// ---- Before a restart.

struct Wanted {
  std::string job;  // Only checkpoints with this job name. Empty: any.
  // False passes over a checkpoint. It must answer alike on every rank.
  std::function<bool(const Checkpoint&)> accept;
  bool any_owner = false;
  // False trusts an image that is in place and opens. That saves reading it twice.
  bool verify = true;
  // For newest_checkpoint(). False leaves this node's folder out, so that every node answers alike.
  bool this_node = true;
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
                                                    const Wanted& wanted = {});

// Finds the newest checkpoint that can be had, and rebuilds what is lost or damaged from the cheapest level.
// Rank 0 logs what was done and passed over. An error means that there were checkpoints and all are lost, or
// that the newest has another number of ranks. Every rank calls it, and all get the same checkpoint or the
// same error, which one of them should print.
Result<std::optional<Recovered>> recover(Peers& peers, const Settings& settings, const std::string& target,
                                         const Wanted& wanted = {});
// For a program without MPI.
Result<std::optional<Recovered>> recover(const Settings& settings, const std::string& target,
                                         const Wanted& wanted = {});

}  // namespace hkc::store
