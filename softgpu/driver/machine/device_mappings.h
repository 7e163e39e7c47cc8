// The driver's mappings of its device files, in the numbers and sizes that were published for NVIDIA's.
//
// A checkpoint unmaps all but one, and a restore needs the same addresses again. SOFTGPU_CHECKPOINT chooses
// the system calls for both. Each function refuses if one of them fails.
#pragma once

#include "softgpu/driver/machine/device_files.h"

namespace softgpu::driver {

// Anywhere the first time, and after that where they were.
void map_devices(const DeviceFiles& files);
void unmap_devices();

}  // namespace softgpu::driver
