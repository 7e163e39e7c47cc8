// CPU time and other usage, which go on from the checkpoint. clock_gettime is in clocks.cpp.
#include "src/host/stopped/self/usage.h"

#include <pthread.h>
#include <sys/times.h>

#include "hijack/libc/hook.h"
#include "hijack/libc/retry.h"
#include "src/host/stopped/process/brief_step.h"
#include "src/host/stopped/self/process_times.h"

namespace hkc::hijack {
namespace {

[[gnu::constructor(101)]] void start_usage_anew_in_children() {
  pthread_atfork(nullptr, nullptr, host::forget_usage);
}

long gets_usage(Call& call) {
  host::begin_brief_step();
  const auto result = static_cast<int>(call());
  if (result == 0 && call.is_apps())
    host::add_earlier_usage(call.argument<int>(0), *call.argument<rusage*>(1));
  host::end_brief_step();
  return result;
}

void put_ticks(int who, clock_t& user, clock_t& system) {
  const auto ticks_in = [](const timeval& time) { return time.tv_sec * 100 + time.tv_usec / 10'000; };
  rusage usage = {};
  sys::call(SYS_getrusage, who, &usage);
  host::add_earlier_usage(who, usage);
  user = ticks_in(usage.ru_utime);
  system = ticks_in(usage.ru_stime);
}

long gets_times(Call& call) {
  host::begin_brief_step();
  long now = call();
  if (now != -1 && host::has_earlier_times()) {
    now += host::earlier_ticks();
    if (auto* const times = call.argument<tms*>(0)) {
      put_ticks(RUSAGE_SELF, times->tms_utime, times->tms_stime);
      put_ticks(RUSAGE_CHILDREN, times->tms_cutime, times->tms_cstime);
    }
  }
  host::end_brief_step();
  return now;
}

long gets_clock(Call&) {
  timespec time = {};
  host::app_clock(read_clock, CLOCK_PROCESS_CPUTIME_ID, &time);
  return sys::to_nanoseconds(time) / (sys::kSecond / CLOCKS_PER_SEC);
}

}  // namespace

HKC_DIRECT(getrusage, "", gets_usage)
HKC_DIRECT(times, "", gets_times)
HKC_OWN(clock, "", gets_clock)

}  // namespace hkc::hijack
