// What a program sets up in the kernel or in glibc, and hkc must know of or keep its own place in.
#include <sys/resource.h>

#include <optional>

#include "hijack/libc/registrations.h"
#include "src/host/stopped/process/brief_step.h"
#include "src/host/stopped/process/stop.h"
#include "src/host/stopped/process/thread.h"
#include "src/sys/job_mark.h"

namespace hkc::hijack {
namespace {

// The kernel's holds the job's mark, without which a checkpoint would miss the process.
constinit rlimit apps_lock_limit{RLIM_INFINITY, RLIM_INFINITY};

long gets_limit(Call& call) {
  const std::optional<long> result =
      swap_lock_limit(call, call.argument<int>(0), nullptr, call.argument<rlimit*>(1));
  return result ? *result : call();
}

long sets_limit(Call& call) {
  const std::optional<long> result =
      swap_lock_limit(call, call.argument<int>(0), call.argument<rlimit*>(1), nullptr);
  return result ? *result : call();
}

long registers_sequences(Call& call) {
  host::begin_brief_step();
  const long result = call();
  const bool unregisters = (call.argument<int>(2) & 1) != 0;
  const host::RseqArea area{call.argument<void*>(0), call.argument<uint32_t>(1), call.argument<uint32_t>(3)};
  if (result == 0) host::note_apps_rseq(unregisters ? host::RseqArea{} : area);
  host::end_brief_step();
  return result;
}

}  // namespace

std::optional<long> swap_lock_limit(const Call& call, int resource, const rlimit* wanted, rlimit* old) {
  if (resource != RLIMIT_LOCKS || !call.is_apps() || !sys::JobMark::own()) return std::nullopt;
  if (wanted != nullptr && wanted->rlim_cur > wanted->rlim_max) return from_raw(-EINVAL);
  const rlimit before = apps_lock_limit;
  if (wanted != nullptr) apps_lock_limit = *wanted;
  if (old != nullptr) *old = before;
  return 0;
}

long may_start_helper_thread(Call& call) {
  const long result = call();
  host::catch_stop_signal();
  return result;
}

HKC_DIRECT(getrlimit, "", gets_limit)
HKC_DIRECT(setrlimit, "", sets_limit)
HKC_ALIAS(getrlimit64, getrlimit)
HKC_ALIAS(setrlimit64, setrlimit)
HKC_SYSTEM_CALL(rseq, SYS_rseq, "", registers_sequences)

HKC_FUNCTION(aio_read, "", may_start_helper_thread)
HKC_FUNCTION(aio_fsync, "", may_start_helper_thread)
HKC_ALIAS(aio_read64, aio_read)
HKC_ALIAS(aio_fsync64, aio_fsync)

}  // namespace hkc::hijack
