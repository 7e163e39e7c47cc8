// A timerfd keeps its remaining time, its interval and its unread expirations. One that was set to a time of
// day keeps that time.
#include <sys/ioctl.h>
#include <sys/timerfd.h>

#include "src/host/records/kinds.h"
#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/kinds/kind.h"
#include "src/sys/text.h"
#include "src/sys/time.h"

namespace hkc::host::files {
namespace {

constexpr unsigned long kSetTicks = _IOW('T', 0, uint64_t);  // TFD_IOC_SET_TICKS

bool is_timerfd(const Probe& probe, const Saving&) { return probe.link == "anon_inode:[timerfd]"; }

bool is_armed(const itimerspec& timer) { return timer.it_value.tv_sec != 0 || timer.it_value.tv_nsec != 0; }

bool arm(int fd, int flags, itimerspec timer, uint64_t ticks) {
  if (timerfd_settime(fd, flags, &timer, nullptr) != 0) return false;
  if (ticks == 0 || ioctl(fd, kSetTicks, &ticks) == 0) return true;
  // A kernel built without that call can only be made to expire once.
  timer.it_value = {0, 1};
  return timerfd_settime(fd, 0, &timer, nullptr) == 0;
}

Result<std::string> save_timerfd(const Probe& probe, Saving& saving) {
  if (is_terse(probe.info())) return refuse(probe, "a timerfd, whose clock this kernel doesn't show");
  if (saving.output == nullptr) return std::string();
  // The timer runs on. Asking for its time also brings its count up to date; if that moves meanwhile, ask
  // again.
  itimerspec timer{};
  std::string info = probe.info();
  uint64_t ticks = 0;
  for (int tries = 0; tries < 4 && (tries == 0 || ticks != sys::number_after(info, "ticks:")); ++tries) {
    ticks = sys::number_after(info, "ticks:");
    if (timerfd_gettime(probe.fd, &timer) != 0) return failed_to("read the timer");
    info = probe.info();
  }
  ticks = sys::number_after(info, "ticks:");
  const int clock = static_cast<int>(sys::number_after(info, "clockid:"));
  int flags = static_cast<int>(sys::number_after(info, "settime flags:", 8));
  const bool by_time_of_day = (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_ALARM) &&
                              (flags & TFD_TIMER_ABSTIME) != 0 && is_armed(timer);
  if (by_time_of_day) {
    timer.it_value =
        sys::to_timespec(sys::kernel_clock(CLOCK_REALTIME) + sys::to_nanoseconds(timer.it_value));
  } else {
    flags = 0;
  }
  // Late, so that the time spent restoring memory doesn't count.
  saving.output->late.add(probe.fd, "set its timer",
                          [fd = probe.fd, flags, timer, ticks] { return arm(fd, flags, timer, ticks); });
  return encode(Timerfd{clock});
}

}  // namespace

const Kind kTimerfd{KindId::timerfd, is_timerfd, save_timerfd};

}  // namespace hkc::host::files
