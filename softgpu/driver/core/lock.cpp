#include "softgpu/driver/core/lock.h"

#include <mutex>

namespace softgpu::driver {
namespace {

struct Lock {
  std::mutex mutex;
  std::condition_variable changed;
};

thread_local bool holding = false;

void take() {
  immortal<Lock>().mutex.lock();
  holding = true;
}

void give_up() {
  holding = false;
  immortal<Lock>().mutex.unlock();
}

}  // namespace

Guard::Guard() : taken_(!holding) {
  if (taken_) take();
}

Guard::~Guard() {
  if (taken_) give_up();
}

Unlocked::Unlocked() { give_up(); }
Unlocked::~Unlocked() { take(); }

void sleep_on(std::condition_variable& bell, Deadline deadline) {
  std::unique_lock lock(immortal<Lock>().mutex, std::adopt_lock);
  // NOLINTBEGIN(bugprone-spuriously-wake-up-functions): callers loop.
  if (deadline) {
    bell.wait_until(lock, *deadline);
  } else {
    bell.wait(lock);
  }
  // NOLINTEND(bugprone-spuriously-wake-up-functions)
  lock.release();
}

bool wait_until(const std::function<bool()>& ready, Deadline deadline) {
  while (!ready()) {
    if (deadline && Clock::now() >= *deadline) return false;
    sleep_on(immortal<Lock>().changed, deadline);
  }
  return true;
}

void announce() { immortal<Lock>().changed.notify_all(); }

}  // namespace softgpu::driver
