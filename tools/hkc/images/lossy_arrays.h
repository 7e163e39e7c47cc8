// The lossy arrays of a buffer snapshot, for `hkc inspect`.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "src/lossy/section.h"

namespace hkc::cli {

struct LossyArray {
  std::string name;
  lossy::Array array;
  uint64_t stored_bytes = 0;

  double ratio() const { return static_cast<double>(array.bytes()) / static_cast<double>(stored_bytes); }
};

inline std::vector<LossyArray> lossy_arrays_of(const image::Reader& image) {
  std::vector<LossyArray> arrays;
  for (const image::Section& section : image.sections()) {
    if (const std::optional<lossy::StoredArray> stored = lossy::find_array(image, section)) {
      // What is stored may include padding, or have been compressed further.
      arrays.push_back({section.name, stored->array, std::min(section.totals.raw, section.totals.stored)});
    }
  }
  return arrays;
}

}  // namespace hkc::cli
