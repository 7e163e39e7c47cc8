#include "src/image/device_summary.h"

#include <algorithm>

#include "src/base/error.h"

namespace hkc::image {

void merge_device(DeviceSummary& into, const DeviceSummary& other) {
  if (!other.initialised) return;
  if (into.initialised && into.driver_path != other.driver_path)
    fail(error("the job's processes use two drivers, {} and {}", into.driver_path, other.driver_path));
  into.initialised = true;
  into.driver_version = other.driver_version;
  into.driver_path = other.driver_path;
  for (const Gpu& gpu : other.gpus) {
    const auto known = std::ranges::find(into.gpus, gpu.uuid, &Gpu::uuid);
    if (known == into.gpus.end()) {
      into.gpus.push_back(gpu);
    } else {
      known->used_bytes += gpu.used_bytes;
    }
  }
  into.launches.insert(into.launches.end(), other.launches.begin(), other.launches.end());
}

}  // namespace hkc::image
