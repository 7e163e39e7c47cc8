#include "src/host/stopped/process/interruption.h"

#include <atomic>
#include <cerrno>

#include "src/host/records/usertrap.h"
#include "src/host/stopped/process/signals.h"
#include "src/sys/signals.h"
#include "src/sys/syscall.h"

namespace hkc::host {
namespace {

// Then the app is owed its EINTR: it may be in pause(), waiting for that very handler.
bool app_handler_runs_next(const ucontext_t& context) {
  const sys::SignalSet due =
      sys::pending_signals() & ~mask_of(context) & ~claimed_signals() & ~sys::signal_bit(kStopSignal);
  for (int number = 1; number <= sys::kLastSignal; ++number) {
    if ((due & sys::signal_bit(number)) && action_of(number).has_handler()) return true;
  }
  return false;
}

bool follows_patched_call(uint64_t address) {
  constexpr int kNoOperation = -1;
  const uint64_t word = address - sizeof(sys::SignalSet);
  // Code need not be readable. This call reads the word before it looks at the operation.
  if (sys::call(SYS_rt_sigprocmask, kNoOperation, word, 0, sizeof(sys::SignalSet)) != -EINVAL) return false;
  PatchedCall::Code code;
  std::memcpy(code.data(), reinterpret_cast<const void*>(address - code.size()), code.size());
  return is_patch(code);
}

constinit std::atomic<bool> has_had_request{false};
constinit std::atomic<bool> has_had_handler{false};

// Faults come while no call waits, and the two below SIGRTMIN are glibc's.
bool can_cut_call(int number) {
  return number != SIGSEGV && number != SIGBUS && number != SIGFPE && number != SIGILL &&
         number != kStopSignal && number != kStopSignal - 1;
}

}  // namespace

void note_request_signal() { has_had_request = true; }

void note_app_handler(int number) {
  if (can_cut_call(number)) has_had_handler = true;
}

bool may_be_woken_for_nothing() { return has_had_request && !has_had_handler; }

bool was_woken_for_nothing() {
  for (int number = 1; number <= sys::kLastSignal && may_be_woken_for_nothing(); ++number) {
    if ((inherited_claims() & sys::signal_bit(number)) == 0 && action_of(number).has_handler())
      note_app_handler(number);
  }
  return may_be_woken_for_nothing();
}

[[gnu::tls_model("initial-exec")]] constinit thread_local volatile uintptr_t interrupted_at = 0;

bool returns_from_system_call(const ucontext_t& context) {
  const greg_t* registers = context.uc_mcontext.gregs;
  // The syscall instruction leaves its return address in rcx. gVisor's stand-in for it does not.
  return registers[REG_RCX] == registers[REG_RIP] || follows_patched_call(registers[REG_RIP]);
}

void note_interruption(const ucontext_t& context) {
  interrupted_at = app_handler_runs_next(context) ? 0 : context.uc_mcontext.gregs[REG_RSP];
}

}  // namespace hkc::host
