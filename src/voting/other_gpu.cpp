#include "src/voting/other_gpu.h"

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "src/base/format.h"

namespace hkc::voting {

// Whoever looks at a GPU takes some of it for a context.
std::string wanted_gpus_value(const std::vector<std::string>& uuids, uint64_t bytes) {
  constexpr uint64_t kMostUseOfAnIdleGpu = 1 << 30;
  std::string value = std::to_string(bytes - std::min(kMostUseOfAnIdleGpu, bytes / 8));
  for (const std::string& uuid : uuids) value += " " + uuid;
  return value;
}

// Several GPUs may be linked in ways that others are not, so only a job with one moves.
std::vector<image::DeviceSummary> pretend_moves(const image::DeviceSummary& saved) {
  constexpr int kFirstVersionThatMoves = 13000;
  const char* value = std::getenv(kWantedGpusVariable);
  const auto is_used = [](const image::Gpu& gpu) { return gpu.used_bytes != 0; };
  if (value == nullptr || saved.driver_version < kFirstVersionThatMoves ||
      std::ranges::count_if(saved.gpus, is_used) != 1)
    return {};
  const auto own = std::ranges::find_if(saved.gpus, is_used);
  std::istringstream words(value);
  uint64_t idle_bytes = 0;
  words >> idle_bytes;
  std::vector<image::DeviceSummary> moves;
  for (std::string uuid; words >> uuid && uuid != own->uuid;) {
    const auto other = std::ranges::find(saved.gpus, uuid, &image::Gpu::uuid);
    if (other == saved.gpus.end() || other->name != own->name || other->sm != own->sm) continue;
    std::vector<image::Gpu>& gpus = moves.emplace_back(saved).gpus;
    image::Gpu& moved = gpus[own - saved.gpus.begin()];
    std::swap(moved.uuid, gpus[other - saved.gpus.begin()].uuid);
    moved.used_bytes = std::max(moved.used_bytes, idle_bytes);
  }
  return moves;
}

std::string map_through(const image::DeviceSummary& saved, const image::DeviceSummary& pretended,
                        const std::string& map) {
  std::string through;
  for (size_t i = 0; i < saved.gpus.size(); ++i) {
    const std::string& step = pretended.gpus[i].uuid;
    const size_t pair = map.find(step + "=");
    through +=
        fmt::format("{}{}={}", i == 0 ? "" : ",", saved.gpus[i].uuid,
                    pair == std::string::npos ? step : map.substr(pair + step.size() + 1, step.size()));
  }
  return through;
}

}  // namespace hkc::voting
