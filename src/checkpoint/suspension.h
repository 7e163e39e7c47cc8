// The time for which the driver has given up the GPU, and all that the host owes it in that time.
#pragma once

#include <optional>

#include "src/cuda/device.h"
#include "src/host/held_locks.h"
#include "src/host/holes.h"

namespace hkc::checkpoint {

// For a frozen device. The steps come in the order declared, and do nothing if CUDA is not in use.
class Suspension {
 public:
  struct Failure {
    Error error;
    bool device_lost = false;  // The driver will not run the app again.
  };

  std::optional<Failure> begin();
  // In a restarted process.
  Status restarted();
  // As cuda::resume().
  Status end(const std::string& gpu_map);

 private:
  std::optional<Failure> suspend();
  void stop_watching();

  std::optional<host::Holes> holes_;
  std::optional<host::HeldLocks> locks_;
};

// Ending a process that has a live restored context is reported to hang some hosts. These give up the GPU
// first, for good. No checkpoint may be under way on another thread.
Status leave_gpu();
// These two only warn if that fails, and do nothing to a context that was never restored.
[[noreturn]] void end_process(int status);
void leave_frozen_gpu();

}  // namespace hkc::checkpoint
