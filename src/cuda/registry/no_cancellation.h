#pragma once

#include <pthread.h>

namespace hkc::cuda {

// Cancelling a thread would unwind it through our frames with another copy of the unwinder, which aborts.
// Whatever may reach a cancellation point on an app's thread does so under one of these.
class NoCancellation {
 public:
  NoCancellation() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }
  NoCancellation(const NoCancellation&) = delete;
  NoCancellation& operator=(const NoCancellation&) = delete;
  ~NoCancellation() { pthread_setcancelstate(before_, nullptr); }

 private:
  int before_ = PTHREAD_CANCEL_ENABLE;
};

}  // namespace hkc::cuda
