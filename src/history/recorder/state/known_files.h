// What this process has recorded about each file in this epoch, so that it records nothing twice. Forgetting
// any of it is safe: it only costs more records.
#pragma once

#include <sys/stat.h>

#include <array>
#include <cstdint>

#include "src/history/format/records.h"
#include "src/sys/mapped_vector.h"

namespace hkc::history {

struct ByteRange {
  uint64_t from = 0;
  uint64_t to = 0;

  bool empty() const { return from >= to; }
  uint64_t size() const { return to - from; }
};

struct KnownFile {
  uint64_t device = 0;
  uint64_t inode = 0;
  // The hash of its path. Inode numbers are used again, so under another name it counts as another file.
  uint64_t name = 0;
  uint32_t serial = 0;  // 0 in an empty slot.
  uint8_t uses = 0;     // The Use bits that the log has.
  bool is_new = false;  // It was made in this epoch.
  Tally* tally = nullptr;
  Hold* open_hold = nullptr;
  Hold* map_hold = nullptr;
  int64_t touched_ns = 0;  // Its time in the last `touched`.

  uint64_t old_end = 0;  // From here on, no old bytes are left to save.
  uint32_t save_count = 0;
  ByteRange last_saved;
};

// A pointer to a KnownFile holds until the next add().
class KnownFiles {
 public:
  KnownFile* find(const struct stat& status);
  // Replaces what was known about the inode. Null if there is no memory.
  KnownFile* add(const struct stat& status, uint64_t name);

  // The first part of `range` that is still to be saved; empty if there is none.
  ByteRange first_unsaved(const KnownFile& file, ByteRange range) const;
  // The saved range that `offset` lies in; empty if there is none.
  ByteRange saved_around(const KnownFile& file, uint64_t offset) const;
  // `range` must be unsaved so far.
  void note_saved(KnownFile& file, ByteRange range);

 private:
  struct Extent {
    uint32_t serial;
    ByteRange range;
  };

  sys::MappedVector<KnownFile>& table() { return tables_[current_]; }
  KnownFile& slot_for(uint64_t device, uint64_t inode);
  bool grow();
  // The file's first extent that ends after `offset`, or the place for it.
  Extent* extent_after(const KnownFile& file, uint64_t offset) const;
  bool is_of(const Extent* extent, const KnownFile& file) const;

  // A hash table with open addressing. It grows by moving to the other vector.
  std::array<sys::MappedVector<KnownFile>, 2> tables_;
  size_t current_ = 0;
  size_t used_ = 0;
  uint32_t last_serial_ = 0;
  sys::MappedVector<Extent> extents_;  // In order, and none touches another.
};

}  // namespace hkc::history
