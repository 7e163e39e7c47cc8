// Files named by a hash, which any number of processes may read and write at once. The cache is bounded:
// writers delete the entries that have gone unused for longest.
#pragma once

#include <optional>
#include <string>

#include "src/base/error.h"
#include "src/base/hash.h"

namespace hkc::cache {

class DiskCache {
 public:
  // Each entry takes one block of the file system, so this is about 64 MB.
  static constexpr size_t kMostEntries = 16384;

  // With an empty `folder` nothing is found or kept.
  explicit DiskCache(std::string folder, size_t most_entries = kMostEntries)
      : folder_(std::move(folder)), most_entries_(most_entries) {}

  // An entry is code, so one that is damaged, or that somebody else could have written, is not found.
  std::optional<std::string> find(Hash key) const;
  Status keep(Hash key, std::string_view content) const;

 private:
  void evict() const;

  std::string folder_;
  size_t most_entries_;
};

}  // namespace hkc::cache
