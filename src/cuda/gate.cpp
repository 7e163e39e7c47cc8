#include "src/cuda/gate.h"

namespace hkc::cuda {

void Condition::wait_until(SpinLock& held, Clock::time_point deadline) {
  const NoCancellation no_cancellation;
  ++waiters_;
  if (deadline == Clock::time_point::max()) {
    variable_.wait(held);
  } else {
    variable_.wait_until(held, deadline);
  }
  --waiters_;
}

}  // namespace hkc::cuda
