// The clocks of processes and threads, and timers that signal one thread. clock_gettime and clock_nanosleep
// are in clocks.cpp.
#include <csignal>
#include <ctime>

#include "hijack/libc/ids/calls.h"
#include "hijack/libc/registrations.h"
#include "src/host/stopped/process/brief_step.h"
#include "src/host/stopped/process/clock.h"
#include "src/ids/proc.h"

namespace hkc::hijack {
namespace {

// A negative clock is the complement of an id, above three bits for its kind.
constexpr unsigned kKindBits = 3;
constexpr unsigned kKindMask = (1U << kKindBits) - 1;
constexpr unsigned kClockOfDescriptor = 3;
constexpr unsigned kClockOfProcess = 2;

clockid_t cpu_clock(pid_t id, unsigned kind) {
  return static_cast<clockid_t>(~static_cast<unsigned>(id) << kKindBits | kind);
}

clockid_t translate_clock(const Numbering& ids, ids::Direction direction, clockid_t clock) {
  const unsigned kind = clock & kKindMask;
  if (clock >= 0 || kind == kClockOfDescriptor) return clock;
  return cpu_clock((ids.*direction)(~clock >> kKindBits), kind);
}

long takes_clock(Call& call) {
  const auto prepare = [](const Numbering& ids, Words& words) {
    words[0] = real_cpu_clock(ids, static_cast<clockid_t>(words[0]));
    return 0;
  };
  return call_with_ids(call, prepare, [](const Numbering&, long result) { return result; });
}

long reads_clock(Call& call) {
  const auto read = [](clockid_t clock, timespec* time) {
    return static_cast<int>(from_raw(sys::call(SYS_clock_gettime, clock, time)));
  };
  const auto clock = call.argument<clockid_t>(0);
  host::begin_brief_step();
  const int result =
      host::app_clock(read, call.is_apps() ? real_clock(clock) : clock, call.argument<timespec*>(1));
  host::end_brief_step();
  return result;
}

long gives_clock_of_thread(Call& call) {
  host::begin_brief_step();
  const auto failure = static_cast<int>(call());
  auto* clock = call.argument<clockid_t*>(1);
  if (failure == 0 && call.is_apps()) *clock = translate_clock(ids::numbering(), &Numbering::seen, *clock);
  host::end_brief_step();
  return failure;
}

long makes_timer(Call& call) {
  if (!call.is_apps()) return call();
  host::begin_brief_step();
  call.set_argument(0, real_clock(call.argument<clockid_t>(0)));
  sigevent event = {};
  if (const auto* given = call.argument<const sigevent*>(1);
      given && given->sigev_notify == SIGEV_THREAD_ID) {
    event = *given;
    event._sigev_un._tid = ids::as_real(event._sigev_un._tid);
    call.set_argument(1, &event);
  }
  const long result = may_start_helper_thread(call);
  host::end_brief_step();
  return result;
}

}  // namespace

clockid_t real_cpu_clock(const Numbering& ids, clockid_t clock) {
  return translate_clock(ids, &Numbering::real, clock);
}

HKC_DIRECT(clock_getres, "", takes_clock)
HKC_SYSTEM_CALL(clock_gettime, SYS_clock_gettime, "", reads_clock)
HKC_SYSTEM_CALL(timer_create, SYS_timer_create, "", makes_timer)
HKC_FUNCTION_OF("GLIBC_2.3.3", timer_create, "", makes_timer)
HKC_FUNCTION(pthread_getcpuclockid, "", gives_clock_of_thread)

namespace {

long gives_clock_of_process(Call& call) {
  const clockid_t clock = cpu_clock(call.argument<pid_t>(0), kClockOfProcess);
  const int before = errno;
  const bool exists = call.forward_to(hook_clock_getres, {clock}) == 0;
  errno = before;
  if (exists) *call.argument<clockid_t*>(1) = clock;
  return exists ? 0 : ESRCH;
}

}  // namespace

int read_cpu_clock(clockid_t clock, timespec* time) {
  return static_cast<int>(
      Call(raw_hook_clock_gettime, {clock, reinterpret_cast<long>(time)}, Caller::app, true).run());
}

HKC_OWN(clock_getcpuclockid, "", gives_clock_of_process)

}  // namespace hkc::hijack
