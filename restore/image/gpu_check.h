// Whether this machine's GPUs can take an image's device state, found out before the driver is asked to.
#pragma once

#include <string>

#include "src/base/error.h"
#include "src/base/file.h"
#include "src/image/device_summary.h"

namespace hkc::restore {

struct GpuReservation {
  // For cuda::resume(): "OLD=NEW,..." by UUID. Empty if every GPU stays where it was.
  std::string gpu_map;
  // While this is open, a helper process keeps the driver initialised, which a restore needs unless the
  // GPU is in persistence mode.
  Fd keep_alive;
};

// Call it while the process has one thread. The driver is loaded in the helper only.
Result<GpuReservation> reserve_gpus(const image::DeviceSummary& saved);

}  // namespace hkc::restore
