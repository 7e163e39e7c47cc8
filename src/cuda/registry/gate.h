// The one mutex of the device layer, and the gate that keeps the app's threads out of the driver.
//
// No driver call is made with the mutex held, since any of them may wait for a kernel. The gate counts the
// calls that are under way instead. A checkpoint closes it, so that the app starts no more, and then waits
// until the count is zero.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "src/cuda/kernels/clock.h"
#include "src/cuda/registry/no_cancellation.h"

namespace hkc::cuda {

class Gate {
  friend class GateLock;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::thread::id closed_by_;
  int calls_in_driver_ = 0;
};

// Holds the mutex, except while it waits or is in the driver.
class GateLock {
 public:
  explicit GateLock(Gate& gate) : gate_(gate), lock_(gate.mutex_) {}

  bool is_held() const { return lock_.owns_lock(); }

  bool is_gate_closed() const { return gate_.closed_by_ != std::thread::id(); }
  bool is_gate_closed_by_this_thread() const { return gate_.closed_by_ == std::this_thread::get_id(); }
  bool is_driver_idle() const { return gate_.calls_in_driver_ == 0; }
  void close_gate() { gate_.closed_by_ = std::this_thread::get_id(); }
  void open_gate() {
    gate_.closed_by_ = {};
    announce();
  }

  // For the app's threads: waits until the gate is open, and `done()` holds.
  template <class Done>
  void pass_gate_when(Done done) {
    while (is_gate_closed() || !done()) {
      const NoCancellation no_cancellation;
      gate_.changed_.wait(lock_);
    }
  }
  void pass_gate() {
    pass_gate_when([] { return true; });
  }

  // Waits whether or not the gate is open. Returns `done()`.
  template <class Done>
  bool wait_until(Clock::time_point deadline, Done done) {
    const NoCancellation no_cancellation;
    return gate_.changed_.wait_until(lock_, deadline, done);
  }
  // Has the threads in those waits look again.
  void announce() { gate_.changed_.notify_all(); }

  void sleep_on(std::condition_variable& alarm, Clock::duration time) { alarm.wait_for(lock_, time); }

  // Runs `call` without the mutex. A checkpoint waits for it, and then for the mutex, so the caller's record
  // of what it did is never missing from an image. The gate may be closed by the time this returns.
  template <class Call>
  auto in_driver(Call&& call) {
    const Unlocked unlocked(*this);
    return call();
  }

 private:
  class Unlocked {
   public:
    explicit Unlocked(GateLock& owner) : owner_(owner) {
      ++owner.gate_.calls_in_driver_;
      owner.lock_.unlock();
    }
    Unlocked(const Unlocked&) = delete;
    Unlocked& operator=(const Unlocked&) = delete;
    ~Unlocked() {
      owner_.lock_.lock();
      if (--owner_.gate_.calls_in_driver_ == 0 && owner_.is_gate_closed()) owner_.announce();
    }

   private:
    GateLock& owner_;
  };

  Gate& gate_;
  std::unique_lock<std::mutex> lock_;
};

}  // namespace hkc::cuda
