#include "src/cuda/spin_lock.h"

#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <thread>

namespace hkc::cuda {
namespace {

constinit std::atomic<uint32_t> owners_so_far{0};

void nap(std::chrono::microseconds time) {
  const NoCancellation no_cancellation;
  std::this_thread::sleep_for(time);
}

// The holder may have lost its CPU, or be reading a freeze's records, so spinning soon gives way to sleeping.
template <class Done>
void spin_until(Done done) {
  constexpr int kSpins = 100;
  constexpr int kYields = 20;
  for (int tries = 0; !done();) {
    if (tries < kSpins + kYields) {
      tries++ < kSpins ? __builtin_ia32_pause() : static_cast<void>(sched_yield());
    } else {
      nap(std::chrono::microseconds(50));
    }
  }
}

bool membarrier(int command) {
  const int saved_errno = errno;
  const bool done = syscall(SYS_membarrier, command, 0, 0) == 0;
  errno = saved_errno;
  return done;
}

}  // namespace

bool SpinLock::allow_owners() {
  return owners_allowed_ = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

void SpinLock::lock_by_exchange() {
  spin_until([&] {
    return !taken_.load(std::memory_order_relaxed) && !taken_.exchange(true, std::memory_order_acquire);
  });
  if (const uint32_t owner = owner_.load(std::memory_order_relaxed); owner != kNobody) end_ownership(owner);
  held_as_owner_ = false;
  count_turn();
}

// After the barrier, either we see that the owner is inside, or it sees that it is the owner no more.
void SpinLock::end_ownership(uint32_t owner) {
  owner_ = kNobody;
  turns_ = 0;
  // A restarted process has to register again. Its kernel may refuse; a store then gets far longer than it
  // needs to leave a core, and there are no more owners.
  if (!membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
    allow_owners();
    if (!membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
      owners_allowed_ = false;
      nap(std::chrono::milliseconds(20));
    }
  }
  spin_until([&] { return !inside_[owner].load(std::memory_order_acquire); });
}

void SpinLock::count_turn() {
  turns_ = last_taker_ == &this_thread_ ? turns_ + 1 : 1;
  last_taker_ = &this_thread_;
  if (turns_ < kTurnsToOwn || !owners_allowed_.load(std::memory_order_relaxed)) return;
  if (this_thread_ == 0 && owners_so_far < kMostOwners - 1) {
    if (const uint32_t number = ++owners_so_far; number < kMostOwners) this_thread_ = number;
  }
  if (this_thread_ != 0) owner_.store(this_thread_, std::memory_order_relaxed);
}

}  // namespace hkc::cuda
