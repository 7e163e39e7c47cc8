// The time for which the driver has given up the GPU, and all that the host owes it in that time.
#pragma once

#include <optional>

#include "src/cuda/device.h"
#include "src/host/suspension/holes.h"

namespace hkc::checkpoint {

// For a frozen device. Each step fail()s on an error, and does nothing if CUDA is not in use.
class Suspension {
 public:
  // end() must follow, even if this fails.
  void begin();
  // In a restarted process, before end().
  void restarted();
  // If this fails, the driver will not run the app again. `gpu_map` is as for cuda::resume().
  void end(const std::string& gpu_map);
  // The same, but returns the error if the driver has only declined, and the suspension goes on.
  Status try_to_end(const std::string& gpu_map);

 private:
  void recover_from(const Error& failure);

  bool suspended_ = false;
  std::optional<Error> loss_;  // Why begin() has left the device in a state that it can't come back from.
  std::optional<host::Holes> holes_;
};

// Ending a process that has a live restored context is reported to hang some hosts. These give up the GPU
// first, for good. No checkpoint may be under way on another thread.
Status leave_gpu();
// These two only warn if that fails, and do nothing to a context that was never restored.
[[noreturn]] void end_process(int status);
void leave_frozen_gpu();

}  // namespace hkc::checkpoint
