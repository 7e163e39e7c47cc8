// Device memory that hkc-restart has read, as it verified it, and leaves in the restarted process's memory.
// It holds the extents of the section `device` back to back.
#pragma once

#include <sys/resource.h>

#include <cstdint>
#include <string_view>
#include <vector>

#include "src/image/section.h"

namespace hkc::image {

// An image has this section if the library in it takes such a copy, and unmaps it.
inline constexpr std::string_view kTakesPreloadedSection = "takes-preloaded-device";
// The key under which the restarted process is told the copy's address, in decimal.
inline constexpr const char* kPreloadedKey = "preloaded_device";

// Under `ulimit -v` or `ulimit -d`, the copy could take the room that the program needs.
inline bool limits_allow_preloading() {
  rlimit addresses{};
  rlimit data{};
  return getrlimit(RLIMIT_AS, &addresses) == 0 && getrlimit(RLIMIT_DATA, &data) == 0 &&
         addresses.rlim_cur == RLIM_INFINITY && data.rlim_cur == RLIM_INFINITY;
}

// Where each extent lies in the copy at `start`.
inline std::vector<Target> preloaded_layout(const Section& device, uint64_t start) {
  std::vector<Target> targets;
  targets.reserve(device.extents.size());
  for (const Extent& extent : device.extents) {
    targets.push_back({extent.address, extent.size, reinterpret_cast<void*>(start), true});
    start += extent.size;
  }
  return targets;
}

}  // namespace hkc::image
