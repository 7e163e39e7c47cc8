// What other threads and the worker (freeze/worker.h) tell each other.
#pragma once

#include <condition_variable>

#include "src/cuda/registry/context.h"
#include "src/cuda/registry/gate.h"

namespace hkc::cuda {

class WorkerLink {
 public:
  // Returns whether this is the first call.
  bool note_started() { return !std::exchange(is_started_, true); }

  void wake() {
    ++wakeups_;
    alarm_.notify_one();
  }
  uint64_t wakeups() const { return wakeups_; }
  void sleep(GateLock& lock, Clock::duration time) { lock.sleep_on(alarm_, time); }

  // While the result lives, the worker watches the device for an app thread that waits in its hook.
  [[nodiscard]] UseCount::Use ask_to_watch() {
    wake();
    return waiters_.enter();
  }
  bool has_waiters() const { return waiters_.any(); }

  // A context must not end, nor a capture begin, while the worker is in it.
  bool is_in(const Context& context) const { return context_ == &context; }
  bool is_in_any_context() const { return context_ != nullptr; }
  void set_context(const Context* context) { context_ = context; }
  // It is destroying streams and events, of any context.
  bool is_destroying() const { return is_destroying_; }
  void set_destroying(bool destroying) { is_destroying_ = destroying; }

 private:
  bool is_started_ = false;
  std::condition_variable alarm_;
  uint64_t wakeups_ = 0;
  UseCount waiters_;
  const Context* context_ = nullptr;
  bool is_destroying_ = false;
};

}  // namespace hkc::cuda
