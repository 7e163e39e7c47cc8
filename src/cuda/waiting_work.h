// Work that may be waiting for the app: a spinning kernel, a host function, a wait for a value. A wait of
// ours that the driver would not have made must not outlast it, or the two would wait for each other.
#pragma once

#include "src/cuda/ledger.h"

namespace hkc::cuda {

// Such work as there is now in `context`, or in every context if that is null.
class WaitingWork {
 public:
  explicit WaitingWork(const Context* context);

  bool is_left() const;
  // When to take it that what is left does wait. Kernels that we merely have not analysed get longer.
  Clock::time_point deadline() const;

 private:
  struct Ops {
    Pin stream;
    uint64_t waiting;
    uint64_t unseen;
  };

  std::vector<Ops> streams_;
  Clock::time_point since_ = Clock::now();
};

// Before a call that may wait for running kernels, as loading and allocation may. Returns whether `context`
// is rid of such work. The same work is never waited for twice.
bool outwait_waiting_work(Section& section, const Context& context);

}  // namespace hkc::cuda
