// The lock that every hooked call takes twice, for a few nanoseconds each.
//
// An atomic exchange would be most of such a call's cost. So a thread that has had the lock to itself for a
// while becomes its owner, and takes it with plain stores. The next other thread to want it ends that, by
// having the kernel run a memory barrier on the owner's behalf.
#pragma once

#include <pthread.h>

#include <array>
#include <atomic>
#include <cstdint>

namespace hkc::cuda {

class SpinLock {
 public:
  [[gnu::always_inline]] void lock() {
    const uint32_t me = this_thread_;
    if (owner_.load(std::memory_order_relaxed) == me) {
      inside_[me].store(true, std::memory_order_relaxed);
      std::atomic_signal_fence(std::memory_order_seq_cst);
      if (owner_.load(std::memory_order_relaxed) == me) {
        held_as_owner_ = true;
        return;
      }
      inside_[me].store(false, std::memory_order_release);
    }
    lock_by_exchange();
  }

  void unlock() { (held_as_owner_ ? inside_[this_thread_] : taken_).store(false, std::memory_order_release); }

  // Until this is called the lock has no owners. It may take milliseconds, so it is not for the app's
  // threads. False if the kernel lacks the barrier.
  bool allow_owners();
  bool is_owned_by_this_thread() const { return owner_ == this_thread_; }

  // How often in a row a thread must take the lock to own it, which bounds what the barriers cost.
  static constexpr uint32_t kTurnsToOwn = 2048;

 private:
  static constexpr uint32_t kNobody = UINT32_MAX;
  // Each has a flag of its own for good, since a former owner may be about to write it.
  static constexpr uint32_t kMostOwners = 1024;

  void lock_by_exchange();
  void end_ownership(uint32_t owner);
  void count_turn();

  // 0 until it first earns a lock.
  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local uint32_t this_thread_ = 0;

  std::atomic<bool> taken_{false};
  std::atomic<bool> owners_allowed_{false};
  std::atomic<uint32_t> owner_{kNobody};
  bool held_as_owner_ = false;
  const void* last_taker_ = nullptr;
  uint32_t turns_ = 0;
  std::array<std::atomic<bool>, kMostOwners> inside_{};
};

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
