// Files named by a hash, which any number of processes may read and write at once.
#pragma once

#include <optional>
#include <string>

#include "src/base/error.h"
#include "src/base/hash.h"

namespace hkc::cuda {

class DiskCache {
 public:
  // With an empty `folder` nothing is found or kept.
  explicit DiskCache(std::string folder) : folder_(std::move(folder)) {}

  // An entry is code, so one that is damaged, or that somebody else could have written, is not found.
  std::optional<std::string> find(Hash key) const;
  Status keep(Hash key, std::string_view content) const;

 private:
  std::string path(Hash key) const { return folder_ + "/" + key.hex(); }

  std::string folder_;
};

}  // namespace hkc::cuda
