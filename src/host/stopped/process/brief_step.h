// Keeps a checkpoint out of a hook's few instructions around a call, at no cost in system calls.
//
// A hook looks whether a path has moved, or whether a write repeats one from before a restart, and then makes
// the call. A thread that was stopped in between would go on after a restart with the wrong answer. So it
// declines to stop, and stops itself when the step is over. It does stop if it is waiting in the kernel, as
// for a pipe, or has declined too often.
//
// A thread also declines in glibc's lock functions, which may have its id in a register. It is asked again.
#pragma once

#include <ucontext.h>

#include <cstdint>

namespace hkc::host {

struct BriefStep {
  volatile bool is_under_way = false;
  volatile uint8_t declined = 0;
};
[[gnu::tls_model("initial-exec")]] inline constinit thread_local BriefStep brief_step;

// For the stop handler.
struct Invitation;
bool declines_to_stop(const ucontext_t& context, const Invitation* invitation = nullptr);
void stop_after_declining();

// These are not a guard, since a thread that is cancelled must find nothing to unwind.
inline void begin_brief_step() { brief_step.is_under_way = true; }
// In a child that has inherited one. What its parent has declined is not the child's to make up for.
void end_inherited_brief_step();
inline void end_brief_step() {
  brief_step.is_under_way = false;
  if (brief_step.declined != 0) stop_after_declining();
}

}  // namespace hkc::host
