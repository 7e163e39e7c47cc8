#include "src/host/stopped/process/timers.h"

#include <array>
#include <atomic>
#include <cerrno>

#include "src/host/stopped/process/clock.h"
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

clockid_t take_clock(std::string_view& text) {
  text = sys::after(text, "ClockID:");
  const bool negative = text.starts_with('-');
  if (negative) text.remove_prefix(1);
  return static_cast<int>(sys::take_number(text)) * (negative ? -1 : 1);
}

// One more than its id, for each. A timer loses its place to one that is made 1,024 later.
constinit std::array<std::atomic<int>, 1024> absolute_timers{};

std::atomic<int>& place_of_timer(int id) {
  return absolute_timers[static_cast<unsigned>(id) % absolute_timers.size()];
}

int64_t app_time(clockid_t clock) {
  timespec now = {};
  app_clock([](clockid_t which,
               timespec* time) { return static_cast<int>(sys::call(SYS_clock_gettime, which, time)); },
            clock, &now);
  return sys::to_nanoseconds(now);
}

}  // namespace

void note_timer_set(int id, bool is_absolute) { place_of_timer(id) = is_absolute ? id + 1 : 0; }

clockid_t clock_of_timer(int id) {
  sys::MappedVector<char> listing;
  sys::read_proc("/proc/self/timers", listing);
  for (std::string_view text = listing.bytes(); !text.empty();) {
    const bool is_it = sys::number_after(text, "ID:") == static_cast<uint64_t>(id);
    if (const clockid_t clock = take_clock(text); is_it) return clock;
  }
  return CLOCK_REALTIME;
}

bool SavedTimers::capture(Refusal& refusal) {
  sys::MappedVector<char> listing;
  const long result = sys::read_proc("/proc/self/timers", listing);
  if (result != 0 && any_posix_timer()) return refusal.failed_to("read /proc/self/timers", result);
  for (std::string_view text = listing.bytes(); !text.empty();) {
    PosixTimer timer = {static_cast<int>(sys::number_after(text, "ID:")), 0, read_event(text), {}, 0};
    timer.clock = take_clock(text);
    if (timer.clock < 0 && timer.clock != kOwnCpuClock) {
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
    const int64_t left = sys::to_nanoseconds(timer.time.it_value);
    any |= fired(before, left);
    timer.deadline = left != 0 && place_of_timer(timer.id) == timer.id + 1 ? app_time(timer.clock) + left : 0;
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
    const timespec deadline = sys::to_timespec(timer.deadline);
    KernelDeadline::use(timer.clock, &deadline, [&](const timespec* end) {
      const itimerspec time{timer.time.it_interval, timer.deadline != 0 ? *end : timer.time.it_value};
      return sys::call(SYS_timer_settime, timer.id, timer.deadline != 0 ? TIMER_ABSTIME : 0, &time, 0);
    });
  }
  for (const int which : {ITIMER_REAL, ITIMER_VIRTUAL, ITIMER_PROF}) {
    itimerval time = intervals_[which];
    // The kernel starts a repeating alarm again only when its signal is taken, and shows 0 until then.
    if (which == ITIMER_REAL && !timerisset(&time.it_value)) time.it_value = time.it_interval;
    sys::call(SYS_setitimer, which, &time, 0);
  }
}

}  // namespace hkc::host
