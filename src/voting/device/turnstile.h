// Counts the program's launches, and stops it in front of one with the GPU at rest.
//
// The thread that comes to that launch waits for the GPU, and then wakes the checkpoint thread. It stays
// there until follow() lets it look at its orders again, in this process or in one that is restarted from an
// image of it. The mutex is never held across a driver call.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>

#include "src/voting/protocol.h"

namespace hkc::voting {

class Turnstile {
 public:
  enum class Rest { reached, not_in_time, fault };
  // Waits for the GPU, for so long or for ever.
  using AwaitRest = std::function<Rest(std::optional<std::chrono::milliseconds>)>;

  explicit Turnstile(std::function<void()> wake) : wake_(std::move(wake)) {}

  // ---- For the program's threads. leave() follows each of the first three, unless it has returned false.

  // False if the GPU has had a fault.
  bool enter_to_launch(const AwaitRest& await_rest);
  // For any other call that may change device memory.
  void enter();
  // For a thread that must not be kept waiting.
  void enter_at_once(bool launches);
  void leave();

  // ---- For the checkpoint thread.

  bool has_orders() const;
  bool awaits_first_orders() const;
  bool has_stopped() const;
  uint64_t launches() const;
  // A checkpoint is due. Returns whether a stop lies ahead that could serve for it.
  bool ask_to_stop();
  // With `forget_request`, what ask_to_stop() has asked for is no longer wanted.
  void follow(const Orders& orders, bool forget_request);

 private:
  enum class Phase {
    open,
    asking,    // For its first orders.
    draining,  // Launches wait. Other calls pass, since a kernel may be waiting for one.
    closing,   // All calls wait.
    stopped,
  };

  bool is_due() const;
  bool is_rerun() const { return orders_ && orders_->stop_at && !orders_->base.empty(); }
  Rest come_to_rest(std::unique_lock<std::mutex>& lock, const AwaitRest& await_rest);
  void enter_phase(Phase phase);

  const std::function<void()> wake_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Phase phase_ = Phase::open;
  std::optional<Orders> orders_;
  bool is_asked_ = false;
  uint64_t launches_ = 0;
  unsigned inside_ = 0;
  unsigned misses_ = 0;  // Stops that were given up, since the GPU stayed busy.
};

}  // namespace hkc::voting
