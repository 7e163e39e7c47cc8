// Whether this machine's GPUs can take a job's device state, found out before the driver is asked to.
#pragma once

#include <string>

#include "src/base/error.h"
#include "src/base/file.h"
#include "src/placement/choice.h"

namespace hkc::placement {

enum class Among {
  visible,   // The GPUs that this process would see.
  jobs_own,  // Those that the job sees, whatever this process's CUDA_VISIBLE_DEVICES says.
};

struct Reservation {
  // For cuda::resume(): "OLD=NEW,..." by UUID. Empty if every GPU stays where it was.
  std::string gpu_map;
  // While this is open, a helper process keeps the driver initialised, which a restore needs unless the
  // GPU is in persistence mode.
  Fd keep_alive;
  bool is_shared = false;  // Other processes use one of the GPUs that the job needs.
};

// Call it while the process has one thread. The driver is loaded in the helper only, from the job's own file
// if `saved` names one. The error's os_error is ENOMEM if the GPUs are only too busy.
Result<Reservation> reserve_gpus(const image::DeviceSummary& saved, Among among, Rules rules);

}  // namespace hkc::placement
