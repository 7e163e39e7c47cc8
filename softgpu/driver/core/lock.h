// One lock guards all of the driver's state. It is given up only to wait, and to run a slice of device work.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <optional>

namespace softgpu::driver {

using Clock = std::chrono::steady_clock;
using Deadline = std::optional<Clock::time_point>;

// State that is never destroyed, since calls arrive and the device thread runs while the process exits.
template <class T>
T& immortal() {
  static T* const instance = new T;
  return *instance;
}

// Takes the lock, unless this thread has it.
class Guard {
 public:
  Guard();
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;
  ~Guard();

 private:
  bool taken_;
};

class Unlocked {
 public:
  Unlocked();
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();
};

// Sleeps, without the lock, until `bell` is rung or the deadline passes; or for no reason.
void sleep_on(std::condition_variable& bell, Deadline deadline = {});

// Looks at `ready` again after each announce(). Returns false if the deadline came first.
bool wait_until(const std::function<bool()>& ready, Deadline deadline = {});
void announce();

}  // namespace softgpu::driver
