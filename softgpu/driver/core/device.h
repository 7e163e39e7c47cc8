// A software GPU: its identity, its limits and what is in use of it.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>

#include "softgpu/driver/core/lock.h"
#include "softgpu/driver/core/refusal.h"

namespace softgpu::driver {

struct Context;
struct Pool;

inline constexpr int kMultiprocessors = 4;
inline constexpr int kWarpSize = 32;
inline constexpr int kThreadsPerBlock = 1024;
inline constexpr int kThreadsPerMultiprocessor = 2048;
inline constexpr int kBlocksPerMultiprocessor = 16;
inline constexpr int kRegistersPerMultiprocessor = 65536;
inline constexpr int kSharedPerBlock = 48 << 10;
inline constexpr int kSharedPerBlockOptIn = 163 << 10;
inline constexpr int kSharedReservedPerBlock = 1 << 10;
inline constexpr int kSharedPerMultiprocessor = kSharedPerBlockOptIn + kSharedReservedPerBlock;
inline constexpr int kAllocationAlignment = 512;
inline constexpr int kGreatestPriority = -5;

struct Device {
  CUdevice ordinal = 0;
  CUuuid uuid = {};
  uint64_t used_bytes = 0;
  uint64_t used_share = 0;  // Of kWholeDevice, by running kernels.

  std::shared_ptr<Context> primary;
  unsigned primary_users = 0;
  std::shared_ptr<Pool> default_pool;
  std::shared_ptr<Pool> current_pool;

  // When the link has carried all that was given to it.
  Clock::time_point upload_ends;
  Clock::time_point download_ends;

  // Divisible by every number of CTAs that the device can hold.
  static constexpr uint64_t kWholeDevice = uint64_t{kMultiprocessors} * 720720;
};

std::deque<Device>& devices();
Device& device_at(CUdevice ordinal);
// The device that a location must name.
Device& device_at(const CUmemLocation& location);

int device_attribute(const Device& device, CUdevice_attribute attribute);

// How long SOFTGPU_LINK_GBPS takes to carry so much.
Clock::duration link_time(uint64_t bytes);

}  // namespace softgpu::driver
