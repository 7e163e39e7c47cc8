// The monotonic clocks across restarts. A time namespace lets them go on from the checkpoint. Without one
// the clock hooks add an offset, or every timeout would fire that was set before the job lay idle.
#pragma once

#include <cstdint>
#include <ctime>
#include <string_view>

namespace hkc::host {

struct HandOver;

using ClockReader = int (*)(clockid_t, timespec*);

// What the app sees of the clock that `read` gives.
int app_clock(ClockReader read, clockid_t clock, timespec* time);
bool clocks_are_offset();
// The variable by which the offsets outlive exec. The entry is NAME=VALUE, and always has the same address.
const char* clocks_entry();
void inherit_clocks(std::string_view value);
// Stands still from a checkpoint to its restart. Timeouts count down by it.
int64_t running_time(ClockReader read);

// An absolute time of the app's, in the kernel's terms. A restart updates it in place, so a wait that libc
// repeats with the same pointer ends on time.
class KernelDeadline {
 public:
  // Returns wait(the translated time). There is no destructor, since pthread_cancel unwinds with the system's
  // libgcc, which can't run the clean-ups of libhkc.so's own.
  template <class Wait>
  [[gnu::always_inline]] static auto use(clockid_t clock, const timespec* time, Wait wait) {
    KernelDeadline deadline(clock, time);
    const auto result = wait(deadline.result_);
    deadline.leave();
    return result;
  }

  // On each thread of a restarted process, once the clocks are restored.
  static void update_on_this_thread();

 private:
  KernelDeadline(clockid_t clock, const timespec* deadline);
  void leave() const;
  void translate();

  clockid_t clock_;
  timespec app_ = {};
  timespec kernel_ = {};
  const timespec* result_;
  KernelDeadline* outer_;
};

class SavedClocks {
 public:
  void capture();
  void restore(const HandOver& hand_over) const;

  int64_t monotonic() const;
  int64_t boottime() const;

 private:
  int64_t times_[3] = {};  // As the app sees them.
  int64_t running_ = 0;
};

}  // namespace hkc::host
