#include "src/host/stopped/self/usage.h"

#include <array>
#include <atomic>

#include "src/host/stopped/self/process_times.h"
#include "src/ids/ids.h"
#include "src/sys/mapped_vector.h"
#include "src/sys/time.h"

namespace hkc::host {
namespace {

constexpr int64_t kMicrosecondsInSecond = 1'000'000;
constexpr int64_t kNanosecondsInTick = sys::kSecond / 100;

constexpr std::array kCounters{&rusage::ru_minflt,  &rusage::ru_majflt, &rusage::ru_inblock,
                               &rusage::ru_oublock, &rusage::ru_nvcsw,  &rusage::ru_nivcsw};

// What to add. It is less than zero where restoring has taken more than the program had used.
struct Earlier {
  int64_t cpu_time = 0;
  int64_t user_us = 0;
  int64_t system_us = 0;
  long most_memory = 0;
  std::array<long, kCounters.size()> counts{};
};

struct OfThread {
  pid_t tid;
  int64_t cpu_time;
};

constinit Earlier of_process;
constinit Earlier of_children;
[[gnu::tls_model("initial-exec")]] constinit thread_local Earlier of_this_thread;
constinit long ticks_to_add = 0;
// For one thread that reads another's clock. Further threads' start from zero.
constinit std::array<OfThread, 4096> of_threads{};
constinit std::atomic<size_t> thread_count{0};

int64_t microseconds_of(const timeval& time) { return time.tv_sec * kMicrosecondsInSecond + time.tv_usec; }

void add_time(timeval& time, int64_t microseconds) {
  const int64_t sum = std::max<int64_t>(microseconds_of(time) + microseconds, 0);
  time = {sum / kMicrosecondsInSecond, sum % kMicrosecondsInSecond};
}

void add_ticks(rusage& usage, const CpuTicks& ticks) {
  add_time(usage.ru_utime, static_cast<int64_t>(ticks.user) * kNanosecondsInTick / 1000);
  add_time(usage.ru_stime, static_cast<int64_t>(ticks.system) * kNanosecondsInTick / 1000);
}

rusage kernels_usage(int who) {
  rusage usage = {};
  sys::call(SYS_getrusage, who, &usage);
  return usage;
}

Earlier difference(const rusage& then, int who) {
  const rusage now = kernels_usage(who);
  Earlier earlier{.user_us = microseconds_of(then.ru_utime) - microseconds_of(now.ru_utime),
                  .system_us = microseconds_of(then.ru_stime) - microseconds_of(now.ru_stime),
                  .most_memory = then.ru_maxrss};
  for (size_t index = 0; index < kCounters.size(); ++index)
    earlier.counts[index] = then.*kCounters[index] - now.*kCounters[index];
  return earlier;
}

clockid_t cpu_clock_for(int who) {
  return who == RUSAGE_SELF ? CLOCK_PROCESS_CPUTIME_ID : CLOCK_THREAD_CPUTIME_ID;
}

}  // namespace

int64_t earlier_cpu_time(clockid_t clock) {
  if (clock == CLOCK_PROCESS_CPUTIME_ID) return of_process.cpu_time;
  if (clock == CLOCK_THREAD_CPUTIME_ID) return of_this_thread.cpu_time;
  // The complement of an id, a bit for a thread, and two for the kind, of which 2 is the precise one.
  if (clock >= 0 || (clock & 3) != 2 || !has_earlier_times()) return 0;
  const pid_t id = ~clock >> 3;
  if ((clock & 4) == 0) {
    if (id == 0 || id == sys::own_pid()) return of_process.cpu_time;
    const CpuTicks ticks = earlier_ticks_of(ids::as_seen(id), false);
    return static_cast<int64_t>(ticks.user + ticks.system) * kNanosecondsInTick;
  }
  if (id == 0 || id == sys::own_tid()) return of_this_thread.cpu_time;
  const auto threads = std::span(of_threads).first(std::min(thread_count.load(), of_threads.size()));
  const auto found = std::ranges::find(threads, id, &OfThread::tid);
  return found != threads.end() ? found->cpu_time : 0;
}

void add_earlier_usage(int who, rusage& usage) {
  const Earlier& earlier = who == RUSAGE_SELF     ? of_process
                           : who == RUSAGE_THREAD ? of_this_thread
                                                  : of_children;
  add_time(usage.ru_utime, earlier.user_us);
  add_time(usage.ru_stime, earlier.system_us);
  usage.ru_maxrss = std::max(usage.ru_maxrss, earlier.most_memory);
  for (size_t index = 0; index < kCounters.size(); ++index) usage.*kCounters[index] += earlier.counts[index];
  if (who == RUSAGE_CHILDREN && has_earlier_times())
    add_ticks(usage, earlier_ticks_of_reaped(ids::as_seen(sys::own_pid())));
}

void add_earlier_usage_of(pid_t seen_pid, rusage& usage) {
  add_ticks(usage, earlier_ticks_of(seen_pid, true));
}

long earlier_ticks() { return ticks_to_add; }

void forget_usage() {
  if (!has_earlier_times()) return;
  of_process = of_children = of_this_thread = {};
  thread_count = 0;
}

void SavedUsage::capture() {
  cpu_time_ = sys::kernel_clock(cpu_clock_for(who_)) + earlier_cpu_time(cpu_clock_for(who_));
  add_earlier_usage(who_, own_ = kernels_usage(who_));
  if (who_ == RUSAGE_THREAD) return;
  add_earlier_usage(RUSAGE_CHILDREN, children_ = kernels_usage(RUSAGE_CHILDREN));
  ticks_ = sys::call(SYS_times, 0) + ticks_to_add;
}

void SavedUsage::restore() const {
  Earlier& earlier = who_ == RUSAGE_SELF ? of_process : of_this_thread;
  earlier = difference(own_, who_);
  earlier.cpu_time = cpu_time_ - sys::kernel_clock(cpu_clock_for(who_));
  if (who_ == RUSAGE_THREAD) {
    if (const size_t index = thread_count++; index < of_threads.size())
      of_threads[index] = {sys::own_tid(), earlier.cpu_time};
    return;
  }
  thread_count = 0;
  of_children = difference(children_, RUSAGE_CHILDREN);
  ticks_to_add = ticks_ - sys::call(SYS_times, 0);
}

}  // namespace hkc::host
