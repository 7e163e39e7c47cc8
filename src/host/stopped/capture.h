// Everything that happens while the app's threads are stopped.
//
// A stopped thread may hold any lock, malloc's included. So the code in this folder never calls malloc,
// throws or uses stdio, and the build checks that (docs/internals/stopped-code.md).
//
//   process/      stopping the threads, and what the kernel knows about them: signals, timers, limits
//   self/         what a program can observe of itself: its usage, priority, credentials and sandbox
//   memory/       the mappings and their pages
//   descriptors/  what the kernel says about open descriptors
//   files/        the regular files behind descriptors and shared mappings, and their history
//   inotify/      what the hooks and a checkpoint keep for inotify: the watches' paths, and unread events
//   ipc/          the System V objects that the job knows
//   kinds/        one file for each kind of descriptor
//   tree/         saving a job of several processes in one image
//
// A Capture lies on the stack of the thread that runs it, and so is in the image. That is the checkpoint
// thread, or in a job's other processes whichever thread took the invitation. A restarted process wakes up
// inside run(), and restores itself from that object. That is why threads, signals and timers need no format
// in the image.
#pragma once

#include <atomic>
#include <optional>
#include <span>

#include "src/host/records/tree.h"
#include "src/host/stopped/common/stopped_children.h"
#include "src/host/stopped/descriptors/own_fd.h"
#include "src/host/stopped/file_snapshot.h"
#include "src/host/stopped/hooks.h"
#include "src/host/stopped/memory/memory.h"
#include "src/host/stopped/process/attributes.h"
#include "src/host/stopped/process/clock.h"
#include "src/host/stopped/process/signals.h"
#include "src/host/stopped/process/stop.h"
#include "src/host/stopped/process/timers.h"
#include "src/host/stopped/tree/link.h"

namespace hkc::host {

struct CaptureOptions {
  uint64_t free_memory = 0;  // Unless it is enough for a clone, the image is flushed in the foreground.
  CpuRecord cpu;
  // For a process below the root: whether it has a device that is still in use, and so can't be saved yet.
  const std::atomic<bool>* is_unprepared = nullptr;
  std::atomic<uint32_t>* restarts = nullptr;  // Rises before the app's threads run again.
  // hkc's own, which are left out of the image.
  std::span<const int> own_descriptors;
  image::MemoryRange own_memory;
  StoppedHooks* hooks = nullptr;
  std::string_view expendable;  // See is_expendable().
};

class Capture {
 public:
  enum class Ending { refused, refused_for_files, taken, restarted };

  Capture(image::RawWriter& writer, files::Snapshot& files, const CaptureOptions& options);
  // For a process below the root, on a thread that had `apps_mask`.
  Capture(const Invitation& invitation, sys::SignalSet apps_mask, files::Snapshot& files,
          const CaptureOptions& options);

  // Stops every other thread, saves the process, and releases them. It returns again in each restarted
  // process.
  Ending run() noexcept;

  // After Ending::refused.
  const Refusal& refusal() const { return refusal_; }
  // After Ending::taken: the clone that commits the image, or 0 if it has been flushed and the caller must.
  pid_t clone() const { return clone_; }
  // The same: a pipe that only the clone has the other end of.
  files::OwnFd take_watch_on_clone() { return std::move(watch_on_clone_); }
  // After Ending::restarted.
  const HandOver& hand_over() const { return *hand_over_; }

 private:
  Ending with_threads_stopped();
  bool make_watch_on_clone();
  bool capture_kernel_state();
  bool prepare_files();
  bool capture_pending_signals();
  Ending save_alone();
  Ending save_as_root();
  Ending save_as_invited();
  bool take_part(tree::Link& collector, std::span<const pid_t> children);
  bool start_clone(MemorySnapshot& memory);
  bool write_in_clone(MemorySnapshot& memory);
  bool add_to_image(MemorySnapshot& memory);
  void resume();
  void resume_files();
  void await_start();
  void confine_again();
  void stop_again() const;
  bool meet_group();
  bool passes(std::string_view fault_point);

  image::RawWriter* const writer_ = nullptr;  // Only the root has one.
  files::Snapshot& files_;
  files::OwnFd watch_on_clone_;
  files::OwnFd clones_end_;
  const CaptureOptions options_;
  const std::optional<Invitation> invitation_;

  Refusal refusal_;
  pid_t clone_ = 0;
  const HandOver* hand_over_ = nullptr;
  bool has_family_ = false;
  bool job_exits_ = false;
  int stop_signal_ = 0;  // If the process was stopped.
  StoppedChildren stopped_children_;

  ProcessRecord record_;
  StoppedThreads threads_;
  SavedActions actions_;
  SavedAttributes attributes_;
  SavedClocks clocks_;
  SavedUsage usage_{RUSAGE_SELF};
  ProcessTimes times_;
  SavedTimers timers_;
  FollowedFiles followed_;
  PendingSignals pending_{PendingSignals::Queue::process};
};

}  // namespace hkc::host
