// Telling whether a large mapped file, which stays out of the image, is still the same. No malloc.
#pragma once

#include <sys/stat.h>

#include <optional>

#include "src/base/hash.h"

namespace hkc::host {

// Changes whenever the file does, so an equal one saves reading the file. Means nothing on another machine's
// disk.
Hash identity_of(const struct stat& status);

// Of the bytes that a mapping shows. Nothing on an error.
std::optional<Hash> hash_file_range(int fd, uint64_t offset, uint64_t size);

// Hashes from earlier checkpoints, in memory that writers share with the app. A restart has it empty.
class FileHashCache {
 public:
  // Before the first snapshot, and after each restart.
  static void prepare();
  static void forget();
  static const void* start();
  static size_t size();

  static std::optional<Hash> hash(int fd, const struct stat& status, uint64_t offset, uint64_t size);
};

}  // namespace hkc::host
