// Saving the app's descriptors, shared mappings, System V objects, working directory and umask.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "src/base/error.h"
#include "src/base/settings/settings.h"
#include "src/host/stopped/common/scratch_heap.h"
#include "src/host/stopped/descriptors/late_steps.h"
#include "src/host/stopped/descriptors/listings.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/files/epoch.h"
#include "src/host/stopped/files/file_saver.h"
#include "src/host/stopped/identities/notes.h"
#include "src/sys/mapped_vector.h"

namespace hkc::host::files {

struct SnapshotSettings {
  Sockets sockets = Sockets::refuse;
  // An absolute path that is the same for all of a run's checkpoints, in the folder of its images. The run
  // holds a lock there, by which a restart knows that it is alive, and may be changing files.
  std::string run_lock;
  uint64_t free_memory = 0;
  uint64_t carry_limit = 0;
  EpochRequest epoch;
};

// One of a member's descriptions, in a job of several processes.
struct HeldDescription {
  Probe probe;
  KindId kind = KindId::stdio;   // As the collector has found.
  bool is_first_holder = false;  // No member before this one has it.
};

// One checkpoint's worth. The steps come in the order declared, and change nothing that the app can see.
// Those that allocate open a ScratchHeap::Scope, under which the code in descriptors/, files/ and kinds/ may
// use strings and lists.
class Snapshot {
 public:
  // Before threads stop.
  explicit Snapshot(SnapshotSettings settings) : settings_(std::move(settings)) {}
  // False if it could not get the memory that it falls back on.
  bool is_ready() const { return heap_.has_reserve(); }

  // While threads are stopped, before the mappings are listed. False if memory ran out.
  bool read_open_folders() noexcept { return listings_.read_folders(); }
  // The records hold all that these mappings need, so their pages need no saving.
  void add_mapping(const SharedMapping& mapping) noexcept;
  // Also begins an epoch of the file history. False if the checkpoint is refused. The memory behind records()
  // is mapped by this call or add_mapping(), and should stay out of the image's memory: list the mappings
  // first. The rest of this object must be in it. `skip` lists descriptors of hkc's that are not OwnFds.
  bool capture(std::span<const int> skip = {}) noexcept;

  // In a job of several processes these take its place, under the caller's scope. The collector describes all
  // descriptions, and begins no epoch.
  Status capture_for_tree(std::span<const Probe> probes, std::span<const ino_t> left_out) noexcept;
  Records& tree_records() noexcept;
  const EpochRequest& epoch() const { return settings_.epoch; }
  // Then each member notes what belongs to a process, and begins `epoch`. `own` gets the history's mark, and
  // the descriptions that the restarted member must finish itself.
  Status capture_as_member(std::span<const HeldDescription> held, const EpochRequest& epoch,
                           bool has_writable_mappings, Records& own) noexcept;

  // Once threads run again: why capture() refused.
  Error refusal() const { return spelled_out(raw_refusal()); }
  // The errno for which the image has no file history, or 0.
  int history_error() const { return history_error_; }

  // In the writer, which may have closed the app's descriptors: hashes, syncs and packs the app's files.
  // Returns 0, or the errno with which an output file failed to reach its disk.
  int finish() noexcept;
  // What the image stores, for Restorer::read(). Any size: it holds the contents of unlinked files.
  std::string_view records() const noexcept;

  // In the restarted process, once the restorer's descriptors are closed and all threads exist, but before
  // they run: sets what an exec or a close would have undone (close-on-exec, POSIX locks, timers, /proc
  // files), and goes on with the file history in `history_folder`. Returns the first step that failed, if
  // any.
  LateSteps::Fault resume_after_restart(std::string_view history_folder = {}) noexcept;
  // After that, once all mappings are back. False if memory ran out.
  bool show_old_identities() const noexcept { return identities_.show_old_identities(); }

 private:
  struct Captured;

  Captured& captured();
  Status capture_descriptors(std::span<const Probe> probes, bool of_tree,
                             std::span<const ino_t> left_out = {});
  Status capture_ipc(bool of_tree);
  Status capture_files();
  Status capture_all(std::span<const int> skip);
  Status check_late_steps(size_t descriptions) const;
  const Error& raw_refusal() const;

  const SnapshotSettings settings_;
  int history_error_ = 0;
  ScratchHeap heap_;
  sys::MappedVector<char> blobs_;
  LateSteps late_;
  Listings listings_;
  Captured* captured_ = nullptr;  // In `heap_`.
  IdentityNotes identities_;      // Last, since a checkpoint can do without its memory.
};

}  // namespace hkc::host::files
