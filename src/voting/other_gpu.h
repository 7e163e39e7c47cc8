// Takes a run of a stretch to another GPU than the one in its image. The supervisor says in hkc-restart's
// environment which GPUs it would like, and hkc-restart takes the first that is idle.
#pragma once

#include <string>
#include <vector>

#include "src/image/device_summary.h"

namespace hkc::voting {

inline constexpr const char* kWantedGpusVariable = "_HKC_VOTE_GPUS";

// The variable's value. `uuids` has the best first, and each of them has `bytes` of memory.
std::string wanted_gpus_value(const std::vector<std::string>& uuids, uint64_t bytes);

// For each GPU that is wanted more than the image's own: `saved` as if the job had been on that one, and
// needed nearly all of it.
std::vector<image::DeviceSummary> pretend_moves(const image::DeviceSummary& saved);

// `map` is a GPU map for `pretended`. Returns the one that takes `saved` to the same places.
std::string map_through(const image::DeviceSummary& saved, const image::DeviceSummary& pretended,
                        const std::string& map);

// As reserve(saved), which returns a Result of something with a `gpu_map`, but on a wanted GPU if it can.
template <class Reserve>
auto reserve_wanted_gpu(const image::DeviceSummary& saved, Reserve reserve) {
  for (const image::DeviceSummary& pretended : pretend_moves(saved)) {
    auto reserved = reserve(pretended);
    if (!reserved) continue;
    reserved->gpu_map = map_through(saved, pretended, reserved->gpu_map);
    return reserved;
  }
  return reserve(saved);
}

}  // namespace hkc::voting
