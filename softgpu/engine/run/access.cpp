#include "softgpu/engine/run/access.h"

#include <algorithm>

#include "softgpu/engine/fault.h"
#include "softgpu/engine/program.h"

namespace softgpu {
namespace {

constexpr const char* kSpaceNames[] = {"generic", "global", "shared", "local", "constant", "parameter"};
constexpr const char* kUseNames[] = {"read", "write", "atomic access"};

// All of `space` that may hold `address`; empty if there is none.
[[gnu::always_inline]] inline Region region_of(Warp& warp, Space space, u64 address) {
  Grid& grid = warp.grid;
  switch (space) {
    case Space::kShared: return {grid.shared_origin, grid.shared_bytes, warp.cta.shared()};
    case Space::kLocal: return {grid.local_origin, warp.frame().local_end(), warp.stack.local(0)};
    case Space::kParameter:
      return {0, grid.config.parameters.size(), const_cast<std::byte*>(grid.config.parameters.data()), false};
    case Space::kConstant: {
      const u64 bank = grid.program.constant_bank();
      const Region* region = grid.find_region(bank);
      if (!region) return {};
      return {0, grid.program.constant_bytes(), region->bytes + (bank - region->base), false};
    }
    default: {
      const Region* region = grid.find_region(address);
      return region ? *region : Region{};
    }
  }
}

// Returns false unless all of `lanes` are aligned and within `extent`. It has no branches, so it vectorises.
template <class T>
[[gnu::always_inline]] inline bool resolve_within(const T* __restrict addresses, T displacement, Mask lanes,
                                                  u32 size, Extent extent, std::byte** __restrict pointers) {
  constexpr T kSign = T{1} << (8 * sizeof(T) - 1);
  const T last = std::min<u64>(extent.limit, kSign) - 1;
  T wrong = 0;
  u32 own = 0;
  for (u32 lane = 0; lane < kLanes; ++lane, own += extent.lane_stride) {
    const T address = addresses[lane] + displacement;
    const T offset = address - static_cast<T>(extent.base);
    const T active = (kLaneBits<T>[lane] & lanes) != 0 ? ~T{0} : 0;
    wrong |= (((offset | (last - offset)) & kSign) | (address & (size - 1))) & active;
    pointers[lane] = extent.bytes + ((offset & active) + own);
  }
  return wrong == 0;
}

template <class T>
bool resolve_portable(const T* addresses, T displacement, Mask lanes, u32 size, const Extent& extent,
                      Pointers& pointers) {
  return resolve_within(addresses, displacement, lanes, size, extent, pointers.data());
}

template <class T>
[[gnu::target("avx2")]] bool resolve_avx2(const T* addresses, T displacement, Mask lanes, u32 size,
                                          const Extent& extent, Pointers& pointers) {
  return resolve_within(addresses, displacement, lanes, size, extent, pointers.data());
}

template <class T>
bool resolve_together(const Warp& warp, const Op& op, Mask lanes, u32 size, const Extent& extent,
                      Pointers& pointers) {
  const auto resolve = warp.grid.program.uses_avx2() ? resolve_avx2<T> : resolve_portable<T>;
  return resolve(warp.row<T>(op.in[0]), op.displacement, lanes, size, extent, pointers);
}

}  // namespace

u32 resolve_all(Warp& warp, const Op& op, Mask lanes, u32 size, Use use, Pointers& pointers) {
  const auto address = [&](u32 lane) { return address_in(warp, op.in[0], op.displacement, lane); };
  if ((lanes & (lanes - 1)) != 0) {
    const Extent extent =
        find_extent(warp, op.space, address(first_lane(lanes)), size, use, first_lane(lanes));
    if (op.in[0].wide ? resolve_together<u64>(warp, op, lanes, size, extent, pointers)
                      : resolve_together<u32>(warp, op, lanes, size, extent, pointers)) {
      return extent.global ? count_lanes(lanes) : 0;
    }
  }
  Accessor memory(warp, op.space, size, use);
  u32 global = 0;
  for_lanes(lanes, [&](u32 lane) {
    pointers[lane] = memory.at(address(lane), lane);
    global += memory.last_was_global() ? 1 : 0;
  });
  return global;
}

Extent find_extent(Warp& warp, Space space, u64 address, u32 size, Use use, u32 lane) {
  u64 window = 0;
  if (space == Space::kGeneric) {
    space = warp.grid.space_of(address);
    window = warp.grid.window(space);
  }
  const Region region = region_of(warp, space, address);
  const u64 offset = address - window - region.base;
  const auto access = [&] {
    return fmt::format("{}-byte {} of {} memory at {:#x}", size, kUseNames[static_cast<size_t>(use)],
                       kSpaceNames[static_cast<size_t>(space)], address - window);
  };
  if ((address & (size - 1)) != 0) fault(Trap::Kind::kMisalignedAddress, lane, "misaligned {}", access());
  if (region.size == 0) fault(Trap::Kind::kIllegalAddress, lane, "{}, where nothing is allocated", access());
  if (region.size < size || offset > region.size - size) {
    fault(Trap::Kind::kIllegalAddress, lane, "{}, outside the {} bytes at {:#x}", access(), region.size,
          region.base);
  }
  if ((use != Use::kRead && !region.writable) || (use == Use::kAtomic && space == Space::kLocal)) {
    fault(Trap::Kind::kIllegalAddress, lane, "{}, which does not allow it", access());
  }
  return {window + region.base, region.size - size + 1, region.bytes,
          space == Space::kLocal ? warp.stack.stride() : 0, space == Space::kGlobal};
}

}  // namespace softgpu
