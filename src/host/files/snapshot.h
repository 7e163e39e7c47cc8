// Saving the app's descriptors, shared file mappings, working directory and umask.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "src/base/error.h"
#include "src/base/settings/settings.h"

namespace hkc::host::files {

// Call once, before main: notes what the launcher passed in, to tell it from what the app opens.
void note_inherited() noexcept;

// What would refuse a checkpoint now. Cheap, and safe while the app runs.
// Here and below, `skip` lists descriptors of hkc's that are not OwnFds.
std::vector<Error> blockers(Sockets sockets, std::span<const int> skip = {});

// A MAP_SHARED line of /proc/self/maps that names a file: an ordinary or unlinked one, a memfd, or one in
// /dev/shm. Not anonymous memory ("/dev/zero (deleted)"), System V memory or a device.
struct SharedMapping {
  uintptr_t address = 0;
  uint64_t length = 0;
  uint64_t offset = 0;
  uint64_t device = 0;  // makedev() of the line's major and minor.
  uint64_t inode = 0;
  bool writable = false;
  std::string_view path;  // As the line has it, with any " (deleted)".
};

// One checkpoint's worth. The steps come in the order declared. Those marked noexcept use neither malloc,
// stdio nor exceptions, and change nothing that the app can see.
class Snapshot {
 public:
  // Before threads stop. `run_lock` is an absolute path that is the same for all of a run's checkpoints, in a
  // folder that exists. A run with output files holds a lock there, by which a restart knows that it is
  // alive.
  Snapshot(Sockets sockets, const std::string& run_lock);
  ~Snapshot();

  // While threads are stopped. The records hold all that these mappings need, so their pages need no saving.
  void add_mapping(const SharedMapping& mapping) noexcept;
  // False if the checkpoint is refused. The memory behind records() is mapped by this call or add_mapping(),
  // and should stay out of the image's memory: list the mappings first. The rest of this object must be in
  // it.
  bool capture(std::span<const int> skip = {}) noexcept;

  // Once threads run again: why capture() refused.
  Error refusal() const;

  // In the writer, which may have closed the app's descriptors: hashes and syncs the output files.
  // Returns 0, or the errno with which an output file failed to reach its disk.
  int finish() noexcept;
  // What the image stores, for Restorer::read(). Any size: it holds the contents of unlinked files.
  std::string_view records() const noexcept;

  // In the restarted process, once the restorer's descriptors are closed and all threads exist, but before
  // they run: sets what an exec or a close would have undone (close-on-exec, POSIX locks, timers, /proc
  // files). False if that failed; refusal() says why.
  bool resume_after_restart() noexcept;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hkc::host::files
