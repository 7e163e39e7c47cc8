#include "src/host/stopped/process/timers.h"

#include <cerrno>

#include "src/sys/mapped_vector.h"
#include "src/sys/proc.h"
#include "src/sys/syscall.h"
#include "src/sys/text.h"
#include "src/sys/time.h"

namespace hkc::host {
namespace {

// How the kernel writes CLOCK_PROCESS_CPUTIME_ID. Other negative clocks name a process or a thread.
constexpr clockid_t kOwnCpuClock = -6;

bool any_posix_timer() {
  itimerspec time = {};
  for (int id = 0; id < 64; ++id) {
    if (sys::call(SYS_timer_gettime, id, &time) == 0) return true;
  }
  return false;
}

bool fired(int64_t before, int64_t now) { return now > before || (now == 0 && before != 0); }

int64_t to_microseconds(const timeval& time) { return time.tv_sec * 1'000'000 + time.tv_usec; }

sigevent read_event(std::string_view text) {
  sigevent event = {};
  std::string_view signal = sys::after(text, "signal:");
  event.sigev_signo = sys::take_number(signal);
  event.sigev_value.sival_ptr = reinterpret_cast<void*>(sys::take_number(signal, 16));
  std::string_view notify = sys::after(text, "notify:");
  notify = sys::take_line(notify);
  event.sigev_notify = notify.starts_with("none") ? SIGEV_NONE : SIGEV_SIGNAL;
  if (const pid_t tid = sys::number_after(notify, "/tid.")) {
    event.sigev_notify = SIGEV_THREAD_ID;
    event._sigev_un._tid = tid;
  }
  return event;
}

// One whose thread has ended signals nobody.
sigevent redirected(sigevent event, const Thread* thread) {
  if (event.sigev_notify != SIGEV_THREAD_ID) return event;
  while (thread && thread->tid != event._sigev_un._tid) thread = thread->next;
  if (thread) {
    event._sigev_un._tid = thread->new_tid;
  } else {
    event.sigev_notify = SIGEV_NONE;
  }
  return event;
}

}  // namespace

bool SavedTimers::capture(Refusal& refusal) {
  sys::MappedVector<char> listing;
  const long result = sys::read_proc("/proc/self/timers", listing);
  if (result != 0 && any_posix_timer()) return refusal.failed_to("read /proc/self/timers", result);
  for (std::string_view text = listing.bytes(); !text.empty();) {
    PosixTimer timer = {static_cast<int>(sys::number_after(text, "ID:")), 0, read_event(text), {}};
    text = sys::after(text, "ClockID:");
    const bool negative = text.starts_with('-');
    if (negative) text.remove_prefix(1);
    timer.clock = static_cast<int>(sys::take_number(text)) * (negative ? -1 : 1);
    if (negative && timer.clock != kOwnCpuClock) {
      return refusal.because("delete it before a checkpoint",
                             "POSIX timer {} runs on the CPU clock of one thread or of another process",
                             timer.id);
    }
    posix_.push_back(timer);
  }
  if (posix_.failed()) return refusal.failed_to("list the timers", -ENOMEM);
  std::ranges::sort(posix_, {}, &PosixTimer::id);
  refresh();
  return true;
}

bool SavedTimers::refresh() {
  bool any = false;
  for (const int which : {ITIMER_REAL, ITIMER_VIRTUAL, ITIMER_PROF}) {
    const int64_t before = to_microseconds(intervals_[which].it_value);
    sys::call(SYS_getitimer, which, &intervals_[which]);
    any |= fired(before, to_microseconds(intervals_[which].it_value));
  }
  for (PosixTimer& timer : posix_) {
    const int64_t before = sys::to_nanoseconds(timer.time.it_value);
    sys::call(SYS_timer_gettime, timer.id, &timer.time);
    any |= fired(before, sys::to_nanoseconds(timer.time.it_value));
  }
  return any;
}

void SavedTimers::restore(const Thread* threads) const {
  for (const PosixTimer& timer : posix_) {
    const sigevent event = redirected(timer.event, threads);
    // A process's ids count up from 0.
    for (int id = -1; id != timer.id;) {
      if (id >= 0) sys::call(SYS_timer_delete, id);
      const long result = sys::call(SYS_timer_create, timer.clock, &event, &id);
      if (result != 0 || id > timer.id) abandon_restart("make a POSIX timer", result ? result : -EEXIST);
    }
    sys::call(SYS_timer_settime, timer.id, 0, &timer.time, 0);
  }
  for (const int which : {ITIMER_REAL, ITIMER_VIRTUAL, ITIMER_PROF}) {
    itimerval time = intervals_[which];
    // The kernel starts a repeating alarm again only when its signal is taken, and shows 0 until then.
    if (which == ITIMER_REAL && !timerisset(&time.it_value)) time.it_value = time.it_interval;
    sys::call(SYS_setitimer, which, &time, 0);
  }
}

}  // namespace hkc::host
