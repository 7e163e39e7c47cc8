// The host side of a checkpoint, as the checkpoint thread sees it: the process's memory, threads and files.
//
//   stopped/     what runs while the app's threads are stopped; start at capture.h
//   records/     what an image holds about the process, which later releases must read
//   restart/     how hkc-restart brings the app's files back
//   suspension/  keeping the driver's addresses and locks while it has given up the GPU
//
// The files at the top of this folder are ordinary code, which runs beside the app.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "src/base/error.h"
#include "src/host/claimed_signals.h"
#include "src/host/own_threads.h"
#include "src/host/stopped/descriptors/own_fd.h"
#include "src/host/stopped/files/epoch.h"
#include "src/host/stopped/hooks.h"
#include "src/host/stopped/memory/skipped.h"
#include "src/image/writer.h"

namespace hkc::host {

// Why a checkpoint would be refused now. Stops no thread, and costs a few reads of /proc.
std::vector<Error> blockers();

// About how many bytes of memory an image taken now would hold, before compression.
uint64_t likely_image_bytes();

// A snapshot, in the process that took it.
struct Taken {
  // The clone that commits the image, even if the app exits or is killed meanwhile. 0 if the data was flushed
  // in the foreground instead: then the caller commits.
  pid_t writer = 0;
  files::OwnFd ended;     // Readable once `writer` has ended.
  int history_error = 0;  // The errno for which the image has no file history.

  // Waits for `writer` to end. Call it before the next snapshot.
  void wait();
};

// What hkc-restart tells the restarted process: each HKC_* variable of its environment, and the keys below.
struct Restarted {
  std::map<std::string, std::string> values;
};
inline constexpr const char* kStartFolderKey = "start_folder";  // The manifest's, after any --map.
inline constexpr const char* kImageKey = "image";               // The absolute path of the image.
inline constexpr const char* kGpuMapKey = "gpu_map";            // From placement::reserve_gpus().
inline constexpr const char* kPrefixKey = "prefix";             // Where hkc-restart is installed.

// For the checkpoint thread of a member that has been restarted; see stopped/invited.h.
Restarted await_members_restart();

struct SnapshotOptions {
  std::string run_lock;  // See files::SnapshotSettings.
  files::EpochRequest epoch;
  bool foreground = false;  // Flush while the threads stand still. Also done when memory is short.
  StoppedHooks* hooks = nullptr;
  // The caller's, for this checkpoint. They are not saved, and a restarted process does not have them.
  std::vector<int> own_descriptors;
  image::MemoryRange own_memory;
};

// Stops every other thread, and every other process of the job, adds them all to `writer`, and releases them.
// Returns Taken here, and returns again, with Restarted and `writer` forgotten, in each process that is
// restarted from the image. On an error the app runs on.
Result<std::variant<Taken, Restarted>> snapshot(image::Writer& writer, const SnapshotOptions& options);

}  // namespace hkc::host
