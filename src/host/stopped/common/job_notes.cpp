#include "src/host/stopped/common/job_notes.h"

#include <sys/resource.h>

#include <algorithm>
#include <bit>

namespace hkc::host {
namespace {

// From the lowest bit.
struct Packed {
  uint64_t signal : 6;
  uint64_t exit_signal : 6;
  uint64_t allows_io_uring : 2;
  uint64_t has_handler : 1;
  uint64_t pid : 22;
  uint64_t counter : 25;
  uint64_t tag : 2;
};
constexpr unsigned kTag = 3;
constexpr unsigned kSwitchUnchanged = 3;

rlimit lock_limits(pid_t process) {
  rlimit limit = {};
  sys::call(SYS_prlimit64, process, RLIMIT_LOCKS, 0, &limit);
  return limit;
}

}  // namespace

sys::SignalSet JobSettings::signals() const {
  const auto bit = [](int number) {
    return number == 0 || number == kUnchanged ? 0 : sys::signal_bit(number);
  };
  return bit(signal) | bit(exit_signal);
}

JobSettings JobSettings::overridden_by(const JobSettings& other) const {
  const auto pick = [](int ours, int theirs) { return theirs == kUnchanged ? ours : theirs; };
  return {pick(signal, other.signal), pick(exit_signal, other.exit_signal),
          pick(allows_io_uring, other.allows_io_uring)};
}

std::optional<JobNotes> JobNotes::of(pid_t process) {
  const uint64_t value = lock_limits(process).rlim_max;
  const auto packed = std::bit_cast<Packed>(value);
  if (packed.tag != kTag || value == RLIM_INFINITY) return std::nullopt;
  const int io_uring = packed.allows_io_uring == kSwitchUnchanged ? JobSettings::kUnchanged
                                                                  : static_cast<int>(packed.allows_io_uring);
  return JobNotes{{static_cast<int>(packed.signal), static_cast<int>(packed.exit_signal), io_uring},
                  static_cast<pid_t>(packed.pid),
                  packed.has_handler != 0};
}

void JobNotes::write_to(pid_t process) const {
  // It fails if another process has lowered the limit meanwhile.
  for (int tries = 0; tries < 4; ++tries) {
    rlimit limit = lock_limits(process);
    auto packed = std::bit_cast<Packed>(limit.rlim_max);
    if (packed.tag != kTag || packed.counter == 0) return;
    packed.signal = settings.signal;
    packed.exit_signal = settings.exit_signal;
    packed.allows_io_uring = settings.allows_io_uring & kSwitchUnchanged;
    packed.has_handler = has_handler ? 1 : 0;
    packed.pid = pid;
    if (std::bit_cast<uint64_t>(packed) == limit.rlim_max) return;
    --packed.counter;
    limit.rlim_max = std::bit_cast<uint64_t>(packed);
    limit.rlim_cur = std::min(limit.rlim_cur, limit.rlim_max);
    if (sys::call(SYS_prlimit64, process, RLIMIT_LOCKS, &limit, 0) == 0) return;
  }
}

}  // namespace hkc::host
