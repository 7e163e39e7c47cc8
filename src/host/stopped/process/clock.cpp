#include "src/host/stopped/process/clock.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "src/host/records/process.h"
#include "src/host/records/tree.h"
#include "src/host/stopped/self/usage.h"
#include "src/sys/text.h"
#include "src/sys/time.h"

namespace hkc::host {
namespace {

enum Family { kMonotonic, kRaw, kBoottime, kOther };
constexpr clockid_t kClockOf[] = {CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW, CLOCK_BOOTTIME};

// These change only while all other threads are stopped, but one may be stopped between two reads.
std::atomic<uint32_t> restarts;
std::atomic<int64_t> offsets[kOther + 1];
std::atomic<int64_t> running_offset;
constinit std::array<char, 80> clocks_text{"_HKC_CLOCKS="};

[[gnu::tls_model("initial-exec")]] thread_local KernelDeadline* innermost = nullptr;

Family family_of(clockid_t clock) {
  switch (clock) {
    case CLOCK_MONOTONIC:
    case CLOCK_MONOTONIC_COARSE: return kMonotonic;
    case CLOCK_MONOTONIC_RAW: return kRaw;
    case CLOCK_BOOTTIME:
    case CLOCK_BOOTTIME_ALARM: return kBoottime;
    default: return kOther;
  }
}

bool is_cpu_clock(clockid_t clock) {
  return clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID || clock < 0;
}

int read_with_offset(ClockReader read, clockid_t clock, const std::atomic<int64_t>& source, timespec* time) {
  for (;;) {
    const uint32_t before = restarts;
    const int64_t offset = source;
    if (const int result = read(clock, time)) return result;
    if (restarts != before) continue;
    if (offset) *time = sys::to_timespec(sys::to_nanoseconds(*time) + offset);
    return 0;
  }
}

void write_clocks_entry() {
  const auto text_of = [](Family family) {
    return sys::in_hex(static_cast<uint64_t>(offsets[family].load()));
  };
  clocks_text = {};
  sys::format_into(clocks_text, "_HKC_CLOCKS={} {} {}",
                   {text_of(kMonotonic), text_of(kRaw), text_of(kBoottime)});
}

}  // namespace

int app_clock(ClockReader read, clockid_t clock, timespec* time) {
  if (!is_cpu_clock(clock)) return read_with_offset(read, clock, offsets[family_of(clock)], time);
  for (;;) {
    const uint32_t before = restarts;
    if (const int result = read(clock, time)) return result;
    *time = sys::to_timespec(sys::to_nanoseconds(*time) + earlier_cpu_time(clock));
    if (restarts == before) return 0;
  }
}

bool clocks_are_offset() { return offsets[kMonotonic] || offsets[kBoottime]; }

const char* clocks_entry() { return clocks_text.data(); }

void inherit_clocks(std::string_view value) {
  if (value.empty()) return;
  for (const Family family : {kMonotonic, kRaw, kBoottime})
    offsets[family] = static_cast<int64_t>(sys::take_number(value, 16));
  write_clocks_entry();
}

int64_t running_time(ClockReader read) {
  timespec now = {};
  read_with_offset(read, CLOCK_MONOTONIC, running_offset, &now);
  return sys::to_nanoseconds(now);
}

KernelDeadline::KernelDeadline(clockid_t clock, const timespec* deadline)
    : clock_(clock), result_(deadline), outer_(innermost) {
  if (!deadline || (family_of(clock) == kOther && !is_cpu_clock(clock))) return;
  if (deadline->tv_sec < 0 || deadline->tv_nsec < 0 || deadline->tv_nsec >= sys::kSecond) return;
  app_ = *deadline;
  result_ = &kernel_;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  innermost = this;
  for (uint32_t before = restarts;; before = restarts) {
    translate();
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (restarts == before) break;
  }
}

void KernelDeadline::leave() const { innermost = outer_; }

void KernelDeadline::translate() {
  const int64_t offset = offsets[family_of(clock_)] + earlier_cpu_time(clock_);
  // Not 0, which would disarm a timer.
  kernel_ = offset ? sys::to_timespec(std::max<int64_t>(sys::to_nanoseconds(app_) - offset, 1)) : app_;
}

void KernelDeadline::update_on_this_thread() {
  // A longjmp out of a wait leaves `innermost` behind. Only a live one points at itself.
  if (innermost && innermost->result_ == &innermost->kernel_) innermost->translate();
}

void SavedClocks::capture() {
  for (const Family family : {kMonotonic, kRaw, kBoottime}) {
    times_[family] = sys::kernel_clock(kClockOf[family]) + offsets[family];
  }
  running_ = sys::kernel_clock(CLOCK_MONOTONIC) + running_offset;
}

void SavedClocks::restore(const HandOver& hand_over) const {
  // The processes of a job take one offset, so that their clocks agree. Still, no clock may go back.
  std::array<int64_t, kOther> least{};
  if ((hand_over.flags & kOriginalIds) == 0) least.fill(INT64_MIN);
  for_each_value(hand_over, [&](std::string_view name, std::string_view value) {
    if (name != kClockOffsetsKey) return;
    least[kMonotonic] = least[kRaw] = static_cast<int64_t>(sys::take_number(value));
    least[kBoottime] = static_cast<int64_t>(sys::take_number(value));
  });
  for (const Family family : {kMonotonic, kRaw, kBoottime})
    offsets[family] = std::max(times_[family] - sys::kernel_clock(kClockOf[family]), least[family]);
  write_clocks_entry();
  running_offset = running_ - sys::kernel_clock(CLOCK_MONOTONIC);
  ++restarts;
}

int64_t SavedClocks::monotonic() const { return times_[kMonotonic]; }
int64_t SavedClocks::boottime() const { return times_[kBoottime]; }

}  // namespace hkc::host
