// Telling a call that hkc's signal cut short from one that the app's own did. The libc hooks repeat the
// former.
#pragma once

#include <ucontext.h>

#include <cstdint>

namespace hkc::host {

// Whether the signal came as the thread was leaving a system call. Ask before a restart can change the code.
bool returns_from_system_call(const ucontext_t& context);
// If so, last thing in each of hkc's signal handlers.
void note_interruption(const ucontext_t& context);

// The stack pointer with which this thread was last returning from a system call when hkc interrupted it.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local volatile uintptr_t interrupted_at;

// A request is sent to the whole process. The kernel wakes one thread for it, and another may take it first.
// The former's call then ends early with no handler having run. That is certain only in an app that has none.
void note_request_signal();
void note_app_handler(int number);
bool may_be_woken_for_nothing();
// This one takes many system calls.
bool was_woken_for_nothing();

// Make one just before the call.
class InterruptionWatch {
 public:
  InterruptionWatch() { interrupted_at = 0; }

  // A signal frame is larger than kReach, so a call inside one of the app's handlers is not taken for this
  // one.
  [[gnu::always_inline]] bool by_hkc() const {
    uintptr_t stack = 0;
    asm volatile("mov %%rsp, %0" : "=r"(stack));
    return stack - interrupted_at < kReach;
  }

 private:
  static constexpr uintptr_t kReach = 1024;
};

}  // namespace hkc::host
