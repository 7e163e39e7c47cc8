#include "softgpu/engine/run/grid.h"

#include <utility>

#include "softgpu/engine/program.h"

namespace softgpu {
namespace {

constexpr u32 kOriginAlignment = 1024;
constexpr u32 kOriginChoices = 32;

}  // namespace

Grid::Grid(const Kernel& launched, LaunchConfig launch_config)
    : kernel(launched),
      program(*launched.program),
      config(std::move(launch_config)),
      random(config.seed),
      clock(config.clock) {
  choose_addresses();
}

void Grid::choose_addresses() {
  for (const Space space : {Space::kShared, Space::kLocal, Space::kParameter}) {
    const u64 slot = u64{random.below(1U << 28)} * windows_.size() + static_cast<u64>(space);
    windows_[static_cast<size_t>(space)] = kFirstWindowAddress + slot * kWindowBytes;
  }
  windows_[static_cast<size_t>(Space::kConstant)] = program.constant_bank();
  shared_origin = kOriginAlignment * (1 + random.below(kOriginChoices));
  local_origin = kOriginAlignment * (1 + random.below(kOriginChoices));

  const SharedLayout& layout = program.shared_layout(kernel.function);
  shared_bytes = layout.dynamic_offset + config.dynamic_shared_bytes;
  shared_addresses.resize(program.shared_variable_count());
  for (const auto& [number, offset] : layout.offsets) shared_addresses[number] = shared_origin + offset;
}

Space Grid::space_of(u64 generic) const {
  for (const Space space : {Space::kShared, Space::kLocal, Space::kParameter}) {
    if (generic - window(space) < kWindowBytes) return space;
  }
  return Space::kGlobal;
}

const Region* Grid::find_region(u64 address) {
  for (const Region& region : regions_) {
    if (address - region.base < region.size) return &region;
  }
  const std::optional<Region> found = program.host().find(address);
  if (!found) return nullptr;
  return &(regions_[oldest_region_++ % regions_.size()] = *found);
}

void Grid::forget_regions_if_stale() {
  if (const u64 epoch = program.host().epoch(); std::exchange(epoch_, epoch) != epoch) forget_regions();
}

}  // namespace softgpu
