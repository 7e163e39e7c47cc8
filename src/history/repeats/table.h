// The appends that a restarted job may repeat, as they lie in the history's folder.
//
// A restart can't cut back a file that others have also appended to. What the job appended after its
// checkpoint stays there, and the restarted job is about to append it again. So hkc-restart lists those
// bytes, and the hooks leave out each write that repeats them. All ranks and children of the job share the
// list. A folder that had to stay is listed too, with one empty range, so that making it again succeeds once.
//
//   repeats     A Table, its Files, their Ranges, the paths, and a copy of the ranges' bytes.
//   N/repeats   The same without the bytes: what a restart from epoch N has to offer again.
//
// FROZEN. The library in an old image reads what a new hkc-restart writes.
#pragma once

#include <cstdint>
#include <span>

namespace hkc::history::repeats {

inline constexpr const char* kFileName = "repeats";

// Bytes of the job's file that one process appended.
struct Range {
  uint64_t from = 0;  // It rises as they are repeated.
  uint64_t to = 0;
  uint64_t writer = 0;
  // If not 0, the process died in a write of this size, which may be anywhere in the range, or nowhere.
  uint64_t in_flight = 0;
  uint64_t copy_end = 0;  // Where their copy ends in the table.

  uint64_t left() const { return to - from; }
};

struct File {
  uint64_t path = 0;  // Where it starts in the table.
  // Its ranges, in order. `first` rises as they are used up.
  uint64_t first = 0;
  uint64_t end = 0;
  uint64_t has_diverged = 0;  // The job has appended something else, and the user has been told.
};

struct Table {
  uint64_t file_count = 0;
  uint64_t range_count = 0;
  uint64_t index_size = 0;  // Of all but the copy.

  char* at(uint64_t offset) { return reinterpret_cast<char*>(this) + offset; }
  std::span<File> files() { return {reinterpret_cast<File*>(this + 1), file_count}; }
  std::span<Range> ranges_of(const File& file) {
    return {reinterpret_cast<Range*>(files().data() + file_count) + file.first, file.end - file.first};
  }

  // Whether the first `size` bytes hold a sound index.
  bool fits_in(uint64_t size) {
    if (size < sizeof(Table) || index_size > size || file_count > size || range_count > size) return false;
    const uint64_t paths = sizeof(Table) + file_count * sizeof(File) + range_count * sizeof(Range);
    if (paths >= index_size || *at(index_size - 1) != '\0') return false;
    for (const File& file : files()) {
      if (file.path >= index_size || file.first > file.end || file.end > range_count) return false;
    }
    return true;
  }
};

}  // namespace hkc::history::repeats
