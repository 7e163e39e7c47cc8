#include "src/cuda/registry/device_lock.h"

#include <pthread.h>

#include <atomic>

namespace hkc::cuda {

// It is never destroyed, since hooks run before main() and during exit.
DeviceLock::State& DeviceLock::state_of_process() {
  static constinit std::atomic<State*> state{nullptr};
  if (State* existing = state.load(std::memory_order_acquire)) return *existing;
  // A forked child has none of the driver's state, and may have been forked while the mutex was held. It gets
  // a new state only when it needs one, since malloc may hang there.
  [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, [] {
    state = nullptr;
    Registry::current_context_changed();
  });
  auto fresh = std::make_unique<State>();
  State* first = nullptr;
  return state.compare_exchange_strong(first, fresh.get()) ? *fresh.release() : *first;
}

}  // namespace hkc::cuda
