// Work that may be waiting for the app: a spinning kernel, a host function, a wait for a value. A wait of
// ours that the driver would not have made must not outlast it, or the two would wait for each other.
#pragma once

#include "src/cuda/registry/device_lock.h"

namespace hkc::cuda {

// Such work as there is now in `context`, or in every context if that is null.
class WaitingWork {
 public:
  WaitingWork(const Registry& registry, const Context* context);

  bool is_left() const;
  // When to take it that what is left does wait. Kernels that we merely have not analysed get longer.
  Clock::time_point deadline() const;

 private:
  std::vector<std::pair<Pin, WaitingOps>> streams_;
  Clock::time_point since_ = Clock::now();
};

// Before a call that may wait for running kernels, as loading and allocation may. Returns whether `context`
// is rid of such work. The same work is never waited for twice.
bool await_waiting_work(DeviceLock& lock, const Context& context);

}  // namespace hkc::cuda
