// Everything that happens while the app's threads are stopped.
//
// A stopped thread may hold any lock, malloc's included. So the code in this folder never calls malloc,
// throws or uses stdio, and the build checks that (docs/internals/stopped-code.md).
//
//   process/      stopping the threads, and what the kernel knows about them: signals, timers, limits
//   memory/       the mappings and their pages
//   descriptors/  what the kernel says about open descriptors
//   files/        the regular files behind descriptors and shared mappings, and their history
//   kinds/        one file for each kind of descriptor
//
// A Capture lies on the checkpoint thread's stack, and so is in the image that it writes. A restarted process
// wakes up inside run(), and restores itself from that object. That is why threads, signals and timers need
// no format in the image.
#pragma once

#include <span>

#include "src/host/stopped/descriptors/own_fd.h"
#include "src/host/stopped/file_snapshot.h"
#include "src/host/stopped/hooks.h"
#include "src/host/stopped/memory/memory.h"
#include "src/host/stopped/process/attributes.h"
#include "src/host/stopped/process/clock.h"
#include "src/host/stopped/process/signals.h"
#include "src/host/stopped/process/stop.h"
#include "src/host/stopped/process/timers.h"

namespace hkc::host {

struct CaptureOptions {
  uint64_t free_memory = 0;  // Unless it is enough for a clone, the image is flushed in the foreground.
  CpuRecord cpu;
  // hkc's own, which are left out of the image.
  std::span<const int> own_descriptors;
  image::MemoryRange own_memory;
  StoppedHooks* hooks = nullptr;
};

class Capture {
 public:
  enum class Ending { refused, refused_for_files, taken, restarted };

  // Only a clone keeps `clones_end` open, so that the other end of that pipe shows when the clone has ended.
  Capture(image::RawWriter& writer, files::Snapshot& files, files::OwnFd clones_end,
          const CaptureOptions& options);

  // Stops every other thread, saves the process, and releases them. It returns again in each restarted
  // process.
  Ending run() noexcept;

  // After Ending::refused.
  const Refusal& refusal() const { return refusal_; }
  // After Ending::taken: the clone that writes the image, or 0 if it has been flushed.
  pid_t clone() const { return clone_; }
  // After Ending::restarted.
  const HandOver& hand_over() const { return *hand_over_; }

 private:
  Ending with_threads_stopped();
  bool capture_kernel_state();
  bool capture_pending_signals();
  Ending save();
  bool start_clone(MemorySnapshot& memory);
  bool write_in_clone(MemorySnapshot& memory);
  bool add_to_image(MemorySnapshot& memory);
  void resume();
  void resume_files();
  bool meet_group();
  bool passes(std::string_view fault_point);

  image::RawWriter& writer_;
  files::Snapshot& files_;
  files::OwnFd clones_end_;
  const CaptureOptions options_;

  Refusal refusal_;
  pid_t clone_ = 0;
  const HandOver* hand_over_ = nullptr;

  ProcessRecord record_;
  StoppedThreads threads_;
  SavedActions actions_;
  SavedAttributes attributes_;
  SavedClocks clocks_;
  SavedTimers timers_;
  PendingSignals pending_{PendingSignals::Queue::process};
};

}  // namespace hkc::host
