// SOFTGPU_FLIP: one bit of memory or of a register changes, and nothing reports it.
#pragma once

#include <cstdint>

#include "softgpu/driver/core/device.h"
#include "softgpu/engine/launch.h"

namespace softgpu::driver {

// How many of `wanted` instructions may run before flip_if_due() must be called.
uint64_t instructions_until_flip(uint64_t wanted);

// `launch` has just taken a step on `device`.
void flip_if_due(Launch& launch, const Device& device);

}  // namespace softgpu::driver
