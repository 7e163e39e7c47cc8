// Copies an image from this node to the shared level.
#pragma once

#include <chrono>
#include <functional>
#include <vector>

#include "src/store/levels/streams.h"
#include "src/store/levels/survey.h"

namespace hkc::store {

class Flush {
 public:
  enum class Pace { limited, full, stop };
  // Called after each block. It waits until that time, unless it has another pace to give.
  using Pacer = std::function<Pace(std::chrono::steady_clock::time_point)>;

  // Opens the image and those of its bases that the shared level lacks, so they may be deleted from now on.
  // All of these fail().
  Flush(const Folders& folders, const Survey& survey, const KnownImage& image);

  // `rate` is in bytes a second; 0 is no limit. False if it was stopped.
  bool run(uint64_t rate, const Pacer& pacer);

 private:
  struct Item {
    ImageInfo info;
    Source source;
  };

  Folders folders_;
  std::vector<Item> items_;  // Bases first.
};

// Copies to the shared level what this node holds of each run's newest checkpoint, and of the newest that it
// has partner copies of. Returns the images' new paths.
std::vector<std::string> flush_node(const Folders& folders, uint64_t rate);

// Lets the app go first, on the CPU and on the disk. For the calling thread, and for good.
void lower_priority();

}  // namespace hkc::store
