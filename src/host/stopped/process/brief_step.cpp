#include "src/host/stopped/process/brief_step.h"

#include <cerrno>
#include <utility>

#include "src/host/stopped/process/invitation.h"
#include "src/host/stopped/process/signals.h"
#include "src/ids/locks/glibc.h"
#include "src/sys/syscall.h"

namespace hkc::host {
namespace {

// A process that was stopped, as by SIGSTOP, must not run on until it is invited again.
[[gnu::tls_model("initial-exec")]] constinit thread_local std::optional<Invitation> declined_invitation;
[[gnu::tls_model("initial-exec")]] constinit thread_local pid_t invited_process = 0;

}  // namespace

bool declines_to_stop(const ucontext_t& context, const Invitation* invitation) {
  constexpr uint8_t kMostDeclined = 64;
  constexpr greg_t kSyscallSize = 2;
  // The syscall instruction leaves its return address in rcx. The kernel goes back to repeat a call that
  // waited.
  const greg_t* registers = context.uc_mcontext.gregs;
  const bool was_waiting = registers[REG_RCX] == registers[REG_RIP] + kSyscallSize ||
                           (registers[REG_RCX] == registers[REG_RIP] && registers[REG_RAX] == -EINTR);
  const bool declines = !was_waiting && brief_step.declined < kMostDeclined &&
                        (brief_step.is_under_way || ids::reads_own_id(registers[REG_RIP]));
  brief_step.declined = declines ? brief_step.declined + 1 : 0;
  if (!declines) declined_invitation.reset();
  if (declines && invitation != nullptr) {
    declined_invitation = *invitation;
    invited_process = sys::own_pid();
  }
  return declines;
}

void stop_after_declining() {
  brief_step.declined = 0;
  if (const auto invitation = std::exchange(declined_invitation, std::nullopt))
    invite_this_thread(*invitation);
  ask_to_stop(sys::own_tid());
}

void end_inherited_brief_step() {
  brief_step.is_under_way = false;
  brief_step.declined = 0;
  const auto invitation = std::exchange(declined_invitation, std::nullopt);
  if (invitation && invited_process == sys::own_pid()) invite_this_thread(*invitation);
}

}  // namespace hkc::host
