// Stands in front of src/cuda while the program is voted on, and sees each of its driver calls. Without
// --vote there is none, and a call pays only for the look at on_duty().
#pragma once

#include <atomic>
#include <functional>
#include <string>

#include "src/voting/device/chores.h"
#include "src/voting/device/evidence.h"
#include "src/voting/device/turnstile.h"

namespace hkc::voting {

// Never destroyed, since hooks run during exit.
class Witness {
 public:
  static Witness* on_duty() { return on_duty_.load(std::memory_order_acquire); }

  // `wake` tells the checkpoint thread to look. `is_holding` says if the calling thread holds checkpoints
  // off.
  Witness(std::function<void()> wake, bool (*is_holding)());

  // In place of cuda::dispatch().
  int dispatch(driver::Call& call);

  // ---- For the checkpoint thread, and for the thread that exits.

  // Goes on duty for the supervisor with that socket, or off duty if the name is empty.
  void serve(const std::string& socket_name);
  // Adds the ballot where the event has one, and follows the orders that it returns.
  Orders send(Report report);

  Turnstile& turnstile() { return turnstile_; }
  bool is_in_stretch() const { return evidence_.is_in_stretch(); }
  // Why this program can't be voted on. Empty unless it has shown a reason.
  std::string obstacle() const;
  void note_obstacle(const std::string& reason);

 private:
  int launch(driver::Call& call);
  int pass(driver::Call& call);
  void before(const driver::Call& call);
  void after(const driver::Call& call);
  void note_pinned_arguments(const driver::Call& call);
  void follow(const Orders& orders, bool forget_request);
  template <class Step>
  void try_to(Step step);

  static inline std::atomic<Witness*> on_duty_{nullptr};

  const std::function<void()> wake_;
  bool (*const is_holding_)();
  Turnstile turnstile_;
  Evidence evidence_;
  KernelParameters parameters_;
  std::atomic<bool> collects_at_exit_{false};
  mutable std::mutex mutex_;
  std::string socket_name_;
  std::string obstacle_;
};

}  // namespace hkc::voting
