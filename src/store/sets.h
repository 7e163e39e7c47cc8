// Checkpoints. One is a single image, or for an MPI job a set of images, one for each rank.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "src/base/error.h"
#include "src/store/listing.h"
#include "src/store/names.h"

namespace hkc::store {

// Follows the script's job name in the images of its steps' tasks.
inline constexpr std::string_view kStepMark = "+hkc-step";

// What all images of a checkpoint have in common.
struct Checkpoint {
  std::string run;
  uint64_t sequence = 0;
  uint64_t created_ns = 0;
  uint32_t ranks = 0;  // The images of the set; 0 if the checkpoint is a single image.
  std::string job;

  auto operator<=>(const Checkpoint&) const = default;
  bool is_set() const { return ranks != 0; }
  bool is_of_step() const { return job.find(kStepMark) != std::string::npos; }
  uint32_t images() const { return is_set() ? ranks : 1; }
  void fields(auto& io) { io.fixed(run, sequence, created_ns, ranks, job); }
};

Checkpoint checkpoint_of(const image::Manifest& manifest, uint64_t sequence);

// A checkpoint's files in one folder.
struct ListedSet {
  std::string path;                 // Of its one image, or a pattern.
  Checkpoint checkpoint;            // Unknown if the only image is damaged.
  std::vector<ListedImage> images;  // By rank; those that can't be opened come last.
  bool is_set = false;

  // Ranks with no image that opens.
  std::vector<uint32_t> missing() const;
  image::Totals totals() const;
};

// list_folder(), with the images of each set together. One that was renamed stands alone.
Result<std::vector<ListedSet>> list_sets(const std::string& folder, const std::string& prefix = "");

// The set that `target` stands for: one of its images, or its pattern. A folder stands for its newest
// complete checkpoint. Any other file stands alone, and is not opened.
Result<ListedSet> find_set(const std::string& target);

// "rank 3", "ranks 0-2, 7". `ranks` is sorted.
std::string describe_ranks(const std::vector<uint32_t>& ranks);

}  // namespace hkc::store
