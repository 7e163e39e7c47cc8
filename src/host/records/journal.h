// The append journal, which the library in a version 1 image keeps in the file of the run's lock. It lists
// the files that the app first appended to after a checkpoint, as they were when opened.
#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "src/base/hash.h"

namespace hkc::host::files {

inline constexpr size_t kLongestAppendedPath = 1000;

// Later releases must read this. Only `length` bytes of the path are written.
struct JournalEntry {
  uint64_t check = 0;  // Of all that follows, since a full disk or a kill may cut an entry short.
  uint64_t lineage = 0;
  uint64_t size = 0;
  Hash hash;
  uint16_t length = 0;
  uint8_t hashed = 0;
  uint8_t created = 0;
  std::array<char, kLongestAppendedPath> path{};

  size_t bytes() const { return offsetof(JournalEntry, path) + length; }
  uint64_t checksum() const { return hash_bytes(&lineage, bytes() - sizeof check).low; }
};

// A journal that another user could write to is neither read nor written.
inline bool is_ours_alone(const struct stat& status) {
  return S_ISREG(status.st_mode) && status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

}  // namespace hkc::host::files
