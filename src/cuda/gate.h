// The one lock of the device side, and the gate that keeps app threads out of the driver.
#pragma once

#include <chrono>
#include <condition_variable>

#include "src/cuda/spin_lock.h"

namespace hkc::cuda {

using Clock = std::chrono::steady_clock;

// A condition variable that costs nothing to notify while nobody waits. Use it under the lock.
class Condition {
 public:
  void notify_all() {
    if (waiters_ > 0) variable_.notify_all();
  }
  // May return early.
  void wait_until(SpinLock& held, Clock::time_point deadline);

 private:
  std::condition_variable_any variable_;
  int waiters_ = 0;
};

struct Gate {
  SpinLock lock;
  Condition changed;
  bool closed = false;
  int in_driver = 0;
};

// Holds the lock, except while it waits or is in the driver. A function that takes a Section may do either,
// so whatever its caller has read from the ledger may be stale afterwards.
class Section {
 public:
  explicit Section(Gate& gate) : gate_(gate) { gate_.lock.lock(); }
  Section(const Section&) = delete;
  Section& operator=(const Section&) = delete;
  ~Section() { gate_.lock.unlock(); }

  // Waits until the gate is open.
  void pass() {
    pass_when([] { return true; });
  }

  // For app threads: waits until `done()` holds with the gate open.
  template <class Done>
  void pass_when(Done done) {
    while (gate_.closed || !done()) gate_.changed.wait_until(gate_.lock, Clock::time_point::max());
  }

  template <class Done>
  bool wait_until(Clock::time_point deadline, Done done) {
    while (!done()) {
      if (Clock::now() >= deadline) return false;
      gate_.changed.wait_until(gate_.lock, deadline);
    }
    return true;
  }

  void sleep_on(Condition& alarm, Clock::duration time) { alarm.wait_until(gate_.lock, Clock::now() + time); }

  void announce() { gate_.changed.notify_all(); }

  // Runs `call` without the lock. A checkpoint waits for it, and then for the lock, so the caller's record
  // of what it did is never missing from an image. The gate may be closed by the time this returns.
  template <class Call>
  auto in_driver(Call&& call) {
    const Away away(gate_);
    return call();
  }

 private:
  class Away {
   public:
    explicit Away(Gate& gate) : gate_(gate) {
      ++gate_.in_driver;
      gate_.lock.unlock();
    }
    Away(const Away&) = delete;
    Away& operator=(const Away&) = delete;
    [[gnu::always_inline]] ~Away() {
      gate_.lock.lock();
      if (--gate_.in_driver == 0 && gate_.closed) gate_.changed.notify_all();
    }

   private:
    Gate& gate_;
  };

  Gate& gate_;
};

}  // namespace hkc::cuda
