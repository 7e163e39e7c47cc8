// Calls by which a program shuts itself in.
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "hijack/libc/hook.h"
#include "src/base/log.h"
#include "src/host/claimed_signals.h"
#include "src/host/own_threads.h"
#include "src/host/stopped/process/brief_step.h"
#include "src/host/stopped/self/outset.h"
#include "src/host/stopped/self/sandbox.h"

namespace hkc::hijack {
namespace {

constexpr long kLandlockRestrictSelf = 446;

// Afterwards any system call of hkc's may kill the program, so hkc withdraws beforehand. A filter for all
// threads would also reach hkc's own.
long seal_with(Call& call, uint32_t flags) {
  if (!host::is_sealed() && host::is_served_here(host::job_settings().signal))
    log_warning(
        "there will be no checkpoints: the program's seccomp filter could kill it for hkc's system calls");
  host::seal_process();
  host::give_up_claims();
  if ((flags & SECCOMP_FILTER_FLAG_TSYNC) != 0) host::end_own_threads();
  return call();
}

long install_filter(Call& call, uint32_t flags) {
  const auto* program = call.argument<const sock_fprog*>(2);
  // Libraries ask in this way what the kernel supports.
  if (program == nullptr || program->filter == nullptr || program->len == 0) return call();
  const host::Filter* copy = host::prepare_filter(*program, flags);
  if (copy == nullptr) return seal_with(call, flags);
  host::begin_brief_step();
  const auto result = static_cast<int>(call());
  if (result == 0) host::note_installed(*copy);
  host::end_brief_step();
  return result;
}

long controls_process(Call& call) {
  if (call.argument<int>(0) != PR_SET_SECCOMP) return call();
  return call.argument<long>(1) == SECCOMP_MODE_STRICT ? seal_with(call, 0) : install_filter(call, 0);
}

long sets_seccomp(Call& call) {
  const auto operation = call.argument<unsigned>(0);
  const auto flags = call.argument<uint32_t>(1);
  if (operation == SECCOMP_SET_MODE_STRICT && flags == 0) return seal_with(call, 0);
  return operation == SECCOMP_SET_MODE_FILTER ? install_filter(call, flags) : call();
}

long enters_landlock(Call& call) {
  host::outset();
  host::begin_brief_step();
  const long result = call();
  if (result == 0) host::note_hidden_confinement();
  host::end_brief_step();
  return result;
}

// OpenMP binds the first thread before libhkc's constructor runs.
long binds_thread(Call& call) {
  host::outset();
  return call();
}

}  // namespace

HKC_DIRECT(prctl, "", controls_process)
HKC_SYSTEM_CALL(seccomp, SYS_seccomp, "", sets_seccomp)
HKC_SYSTEM_CALL(landlock_restrict_self, kLandlockRestrictSelf, "", enters_landlock)
HKC_FUNCTION_OF("GLIBC_2.3.4", pthread_setaffinity_np, "", binds_thread)

}  // namespace hkc::hijack
