// What is known of the images that a process has looked at. `hkc run --resume` searches its folder several
// times, and opening an image costs far more than a stat.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <unordered_map>

#include "src/store/sets.h"

namespace hkc::store {

class Catalog {
 public:
  struct Entry {
    Checkpoint checkpoint;
    std::string start_folder;
    std::string image_folder;
  };

  // Opens the image, unless it has done so before and the file is unchanged.
  Result<Entry> describe(const std::string& path);
  // Whether the last describe() of it succeeded.
  bool knows(const std::string& path) const { return known_.contains(path); }

 private:
  using Version =
      std::tuple<uint64_t, int64_t, int64_t, int64_t>;  // The inode, its size and its change time.

  std::unordered_map<std::string, std::pair<Version, Entry>> known_;
};

}  // namespace hkc::store
