// The worker's part in holding: submitting held work when its turn has come.
#pragma once

#include <optional>

#include "src/cuda/submit/waiting_work.h"

namespace hkc::cuda {

// Submits the stream's first held work if the rules allow it, and returns whether anything moved on. The
// stream's context must be current. fail()s if a launch that has run in part can't be resumed.
bool submit_first_held(DeviceLock& lock, Stream& stream);

// A use of an event or a graph is held until the earlier uses are submitted. But the app has asked for that
// order only from a record to a wait. In other cases the earlier use may be waiting for the later, so this
// forces them all if work that may wait does not end.
class UnaskedOrderWatch {
 public:
  void update(const DeviceLock& lock);

 private:
  std::optional<WaitingWork> ahead_;  // The work that could wait when such an order was first seen.
};

}  // namespace hkc::cuda
