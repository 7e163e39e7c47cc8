// A section as a reader sees it: a named, sparse range of bytes, keyed by 64-bit addresses.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "src/image/manifest.h"

namespace hkc::image {

struct Extent {
  uint64_t address = 0;
  uint64_t size = 0;
};

struct Section {
  std::string name;
  std::vector<Extent> extents;  // What was added, in order of address, with neighbours joined.
  Totals totals;
};

// Where a range of a section goes. Bytes that lie in no extent are left alone.
struct Target {
  uint64_t address = 0;
  uint64_t size = 0;
  void* memory = nullptr;
  bool zeroed = false;  // The memory is all zeros already, so pages of zeros need not be touched.
};

}  // namespace hkc::image
