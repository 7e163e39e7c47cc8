#pragma once

#include "softgpu/common/cuda_api.h"

namespace softgpu::driver {

// Whether ordinary calls are let in.
struct Gate {
  bool initialised = false;
  bool forked = false;   // This is a child of the process that initialised.
  bool closing = false;  // cuCheckpointProcessLock is waiting.
  CUprocessState state = CU_PROCESS_STATE_RUNNING;
  unsigned calls_inside = 0;
};

inline Gate& gate() {
  static Gate instance;
  return instance;
}

}  // namespace softgpu::driver
