// The lock on one rank's part of a window. It lives at that rank.
//
// Origins get it in the order in which they asked. But one that wants it shared passes those that want it
// exclusive after a while, since a holder may be waiting for a message from that origin.
#pragma once

#include <chrono>
#include <vector>

namespace hkc::mpi {

class WindowLock {
 public:
  // Returns whether `origin` has it now. If not, it keeps its place in the queue, and must ask again.
  bool take(int origin, bool exclusive);
  // The same, but it takes no place in the queue.
  bool try_shared();
  void release() { holders_ = holders_ == kExclusive ? 0 : holders_ - 1; }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr int kExclusive = -1;

  struct Waiter {
    int origin;
    bool exclusive;
    Clock::time_point since;
  };

  int holders_ = 0;
  std::vector<Waiter> waiters_;
};

}  // namespace hkc::mpi
