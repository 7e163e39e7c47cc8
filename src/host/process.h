// The host side of a checkpoint, as the checkpoint thread sees it.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "src/base/error.h"
#include "src/host/files/own_fd.h"
#include "src/host/stopped/hooks.h"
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
  files::OwnFd ended;  // Readable once `writer` has ended.

  // Waits for `writer` to end. Call it before the next snapshot.
  void wait();
};

// What hkc-restart tells the restarted process: each HKC_* variable of its environment, and the keys below.
struct Restarted {
  std::map<std::string, std::string> values;
};
inline constexpr const char* kImageKey = "image";     // The absolute path of the image.
inline constexpr const char* kGpuMapKey = "gpu_map";  // From restore::reserve_gpus().

struct SnapshotOptions {
  std::string run_lock;     // See files::Snapshot.
  bool foreground = false;  // Flush while the threads stand still. Also done when memory is short.
  // Called after a flush in the foreground, while the threads still stand, by a process that means to exit
  // there. operator new works, but what it gives is gone when this returns. malloc and stdio do not.
  std::function<void()> before_release;
  StoppedHooks* hooks = nullptr;
  // The caller's, for this checkpoint. They are not saved, and a restarted process does not have them.
  std::vector<int> own_descriptors;
  image::MemoryRange own_memory;
};

// Stops every other thread, adds the process to `writer`, and releases them. Returns Taken here, and returns
// again, with Restarted and `writer` forgotten, in each process that is restarted from the image. On an error
// the app runs on.
Result<std::variant<Taken, Restarted>> snapshot(image::Writer& writer, const SnapshotOptions& options);

// For a process that shares files with others that are saved with it. Each snapshot calls `meet`, under the
// rules of `before_release`, before and after it records the files. False refuses the snapshot.
void on_files_recorded(bool (*meet)());

// Takes `number` from the app: from now on it calls `handler`, in signal context, on any thread, whatever the
// app installs, blocks or waits for, and interrupts none of the app's calls. The app's own handler sees only
// what the app sends to itself. At least one thread of hkc must leave the signal unblocked. A forked child
// gets the app's own disposition back, and has claimed nothing.
void claim_signal(int number, void (*handler)(int number));
// Gives `number` back, as when a restart names another signal.
void release_signal(int number);

// Call first on each thread that hkc starts. When only such threads are left, because the app's main() called
// pthread_exit and its other threads ended, the process exits with status 0.
void mark_own_thread();

// unshare(2) and setns(2) need a process with one thread, so their hooks call `stop` before and `start`
// after. `stop` joins hkc's threads.
void on_need_for_one_thread(void (*stop)(), void (*start)());

// The contents of these whole pages, which stay mapped for good, are left out of images: they come back as
// zeros. Past 256 such ranges, they are saved.
void skip_contents(const void* begin, size_t size);

}  // namespace hkc::host
