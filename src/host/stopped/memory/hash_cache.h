// Hashes of files from earlier checkpoints, so that a file is read again only if it has changed. They lie in
// memory that writers share with the app. A restarted process has none.
#pragma once

#include <sys/stat.h>

#include <optional>

#include "src/base/hash.h"

namespace hkc::host {

class FileHashCache {
 public:
  // A file has one entry for each `purpose`, which a newer `identity` replaces.
  struct Key {
    Key(const struct stat& status, Hash purpose);

    uint64_t place;
    Hash identity;
  };
  // The hash of the first `size` bytes of what was to be hashed.
  struct Progress {
    uint64_t size = 0;
    Hash hash;
  };

  // Before the first snapshot, and after each restart.
  static void prepare();
  static void forget();
  static const void* start();
  static size_t size();

  static std::optional<Progress> find(const Key& key);
  static void store(const Key& key, const Progress& progress);

  // hash_file_range(), or its earlier result.
  static std::optional<Hash> hash(int fd, const struct stat& status, uint64_t offset, uint64_t size);
};

}  // namespace hkc::host
