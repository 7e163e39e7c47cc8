// Folders that the program is in the middle of listing.
//
// A folder's offset means something only for the entries that it has now. On tmpfs and XFS a name that the
// undo puts back gets a new place, and a copy of a folder has an order of its own. So a checkpoint notes
// which names the kernel has given out and which it has not, in memory that travels in the image.
//
// The restarted process looks for an offset that has all of the first kind before it, and all of the second
// after it. If there is none, the hook on readdir() returns the rest (held_names.h). If the program does not
// use that, the restart fails. Names that are new since the checkpoint may be returned or not, as in any
// listing.
#pragma once

#include <cstdint>
#include <optional>

#include "src/host/stopped/descriptors/late_steps.h"
#include "src/host/stopped/descriptors/probe.h"
#include "src/sys/mapped_vector.h"

namespace hkc::host::files {

// All of this runs while threads are stopped.
class Listings {
 public:
  // Reads each such folder whole. Call it before the process's mappings are listed. False if memory ran out.
  bool read_folders() noexcept;
  // Notes how far the listing has come, if `probe` is one. Of the processes that share the description, only
  // the first holder moves its offset, and it puts that back.
  void note(const Probe& probe, bool is_first_holder, LateSteps& late);

 private:
  struct Name {
    uint64_t hash;
    bool is_unread;
  };
  struct Folder {
    int fd;
    int64_t offset;
    size_t first_name;
    size_t name_count;
  };
  // Where a listing of the folder as it is now would go on.
  struct Place {
    int64_t offset = 0;
    bool is_exact = true;  // Otherwise `offset` is the end.
  };

  void read_folder(int fd);
  Name* find(const Folder& folder, const char* name) const;
  uint64_t mark_unread(const Folder& folder, int fd) const;
  void mark_unread_in_place(const Folder& folder) const;
  std::optional<Place> find_place(const Folder& folder) const;
  bool hold_unread(const Folder& folder, int stream) const;
  bool go_on(const Folder& folder, int stream, bool is_first_holder) const;

  sys::MappedVector<Folder> folders_;
  sys::MappedVector<Name> names_;  // Each folder's are sorted.
};

}  // namespace hkc::host::files
