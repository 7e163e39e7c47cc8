// Takes the memory that the back end owns off the device for a checkpoint, and puts it back. It is used
// between freeze() and thaw(), in the order save, release, suspend(), resume(), refill. On the driver's data
// path there is no such memory, and each step does nothing. The app may free that memory only once this
// object is gone.
#pragma once

#include <optional>
#include <vector>

#include "src/base/error.h"
#include "src/cuda/backends/backend.h"
#include "src/image/reader.h"
#include "src/image/writer.h"
#include "src/sys/mapped_vector.h"

namespace hkc::cuda {

class MemoryBackup {
 public:
  MemoryBackup() = default;
  MemoryBackup(const MemoryBackup&) = delete;
  MemoryBackup& operator=(const MemoryBackup&) = delete;
  ~MemoryBackup();

  // Adds the memory to the image, and changes nothing on the device. If it fits in `room` bytes of host
  // memory it is staged there, for the writer's next flush. Otherwise it is written and synced now.
  // Below the root of a job there is no writer: then it must fit, and is saved as the process's own memory.
  Status save(image::Writer* writer, uint64_t room);
  // Adds a copy that was staged with no writer to this image, in place of the process's own memory.
  void add_to(image::Writer& writer);
  // Reads what a streamed delta leaves to its bases, since refill() will depend on them too.
  Status verify_bases() const;
  // Gives the memory to the driver, and keeps its addresses. Even after an error, refill() must follow.
  Status release();
  // After an error the program can't go on, unless a later call succeeds. release() must come in between.
  Status refill();
  // Whether refill() failed for the image's sake, not the driver's.
  bool copy_is_unreadable() const { return unreadable_; }

  // In place of all those steps, for a process that is about to end: gives up the memory with no copy.
  Status discard();

  // In a restarted process, before refill(): `image` is what it was restarted from, and `preloaded` is the
  // address of a copy (image/preloaded.h), or 0.
  Status restarted(const std::string& image, const image::Manifest& expected, uint64_t preloaded);

  // What the snapshot of the process must leave out.
  image::MemoryRange own_memory() const;
  std::vector<int> own_descriptors() const;

 private:
  void list_memory();
  char* staged_copy();
  void stage();
  void stream(image::Writer& writer);

  std::vector<ContextMemory> memory_;
  uint64_t bytes_ = 0;
  bool unreadable_ = false;
  bool is_own_memory_ = false;  // The staged copy is.
  // The copy is in one of these.
  std::optional<sys::MappedVector<char>> staged_;
  std::optional<image::Reader> file_;
  std::vector<image::Target> preloaded_;
};

}  // namespace hkc::cuda
