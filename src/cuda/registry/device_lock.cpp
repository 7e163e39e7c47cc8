#include "src/cuda/registry/device_lock.h"

#include <pthread.h>

namespace hkc::cuda {

// It is never destroyed, since hooks run before main() and during exit.
DeviceLock::State& DeviceLock::state_of_process() {
  static State* state = [] {
    // A forked child has none of the driver's state, and may have been forked while the mutex was held.
    pthread_atfork(nullptr, nullptr, [] {
      state = new State;
      Registry::current_context_changed();
    });
    return new State;
  }();
  return *state;
}

}  // namespace hkc::cuda
