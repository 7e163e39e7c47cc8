// A folder of images.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "src/base/error.h"
#include "src/image/manifest.h"

namespace hkc::store {

struct ListedImage {
  std::string path;
  std::optional<Error> damage;  // Why it can't be opened. Then only `totals.stored` is known.
  image::Manifest manifest;
  uint64_t sequence = 0;
  image::Totals totals;
};

// Reads no data.
ListedImage list_image(const std::string& path);

// The *.hkc files whose names start with `prefix`, newest first and damaged ones last. Reads no data.
Result<std::vector<ListedImage>> list_folder(const std::string& folder, const std::string& prefix = "");

// The highest sequence number among one run's images in `folder`, or 0. Runs in containers may share a stem.
uint64_t last_of_run(const std::string& folder, const std::string& stem, const std::string& run);

}  // namespace hkc::store
