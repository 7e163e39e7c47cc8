// POSIX timers that are set to an absolute time.
#include "src/host/stopped/process/timers.h"

#include <climits>

#include "hijack/libc/hook.h"
#include "src/host/stopped/process/brief_step.h"
#include "src/host/stopped/process/clock.h"
#include "src/host/stopped/self/process_times.h"

namespace hkc::hijack {
namespace {

// glibc's timer_t is the kernel's id, or leads to a record that holds it. Before 2.34 it always did.
int kernel_id_of(long timer) {
  if (timer < 0) return *reinterpret_cast<const int*>(static_cast<uintptr_t>(timer) << 1U);
  return timer <= INT_MAX ? static_cast<int>(timer) : reinterpret_cast<const int*>(timer)[1];
}

long set_timer(Call& call, int id) {
  const auto* time = call.get<const itimerspec*>('b');
  const bool is_absolute = (call.get<int>('o') & TIMER_ABSTIME) != 0 && time != nullptr &&
                           (time->it_value.tv_sec != 0 || time->it_value.tv_nsec != 0);
  host::begin_brief_step();
  const long result =
      !is_absolute || !host::has_earlier_times()
          ? call()
          : host::KernelDeadline::use(host::clock_of_timer(id), &time->it_value, [&](const timespec* end) {
              const itimerspec translated{time->it_interval, *end};
              call.set('b', &translated);
              return call();
            });
  if (static_cast<int>(result) == 0) host::note_timer_set(id, is_absolute);
  host::end_brief_step();
  return result;
}

long sets_timer(Call& call) { return set_timer(call, kernel_id_of(call.argument<long>(0))); }
long sets_kernels_timer(Call& call) { return set_timer(call, call.argument<int>(0)); }

}  // namespace

HKC_FUNCTION_OF("GLIBC_2.3.3", timer_settime, "-ob", sets_timer)
HKC_SYSTEM_CALL(timer_settime, SYS_timer_settime, "-ob", sets_kernels_timer)

}  // namespace hkc::hijack
