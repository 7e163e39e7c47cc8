// The identities of files, as a restarted process sees them.
//
// A file that comes back as a copy has another device and inode, and programs remember those: SQLite stops
// writing to a database whose inode has changed. So the hooks on stat() turn the kernel's *real* identity
// into the *shown* one. That is a permutation of all identities: if a copy shows as its original, then
// whatever has the original's numbers now shows as the copy. So two files never look like one, whenever they
// are made.
#pragma once

#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <span>

namespace hkc::host::files {

struct FileId {
  dev_t device = 0;
  ino_t inode = 0;

  static FileId of(const struct stat& status) { return {status.st_dev, status.st_ino}; }
  auto operator<=>(const FileId&) const = default;
};

template <class T>
struct Permutation {
  struct Pair {
    T real;
    T shown;
  };

  T operator()(const T& real) const {
    const auto found = std::ranges::lower_bound(pairs, real, {}, &Pair::real);
    return found != pairs.end() && found->real == real ? found->shown : real;
  }

  std::span<const Pair> pairs;  // Sorted. Any other value stands for itself.
};

// The undo can't put a file's ctime back, and tar fails if that changes while it reads the file. So the old
// one is shown until the file really changes.
struct ChangeTime {
  FileId file;  // As it is shown.
  timespec real;
  timespec shown;
};

inline bool is_same_time(const timespec& a, const timespec& b) {
  return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

// It is never changed or freed, so a thread that a restart has interrupted can go on reading the old one.
struct ShownIdentities {
  void apply_to(struct stat& status) const {
    const FileId shown = files({devices(status.st_dev), status.st_ino});
    status.st_dev = shown.device;
    status.st_ino = shown.inode;
    const auto time = std::ranges::lower_bound(change_times, shown, {}, &ChangeTime::file);
    if (time != change_times.end() && time->file == shown && is_same_time(time->real, status.st_ctim))
      status.st_ctim = time->shown;
  }

  // A file system that has a new number gets its old one as a whole, so that it still looks like one.
  Permutation<dev_t> devices;
  Permutation<FileId> files;                 // Applied after that.
  std::span<const ChangeTime> change_times;  // Sorted.
};

// Null until a restart has found a difference. A forked child keeps it, and an exec drops it.
inline constinit std::atomic<const ShownIdentities*> shown_identities = nullptr;

}  // namespace hkc::host::files
