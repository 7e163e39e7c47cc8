// The few steps that need assembly (context.S).
#pragma once

#include <cstdint>

namespace hkc::host {

// What a function call must preserve. The rest of a stopped thread's registers are in its signal frame.
struct Context {
  uint64_t rsp, rip, rbx, rbp, r12, r13, r14, r15;
  uint32_t mxcsr, x87_control;
};

extern "C" {

// Returns false, and then true in each thread that hkc_spawn() makes of `context`.
[[gnu::returns_twice]] bool hkc_save_context(Context* context);

// clone(2), with the new thread going on from `context`. Returns its id, or minus an error number.
long hkc_spawn(const Context* context, unsigned long flags, uint64_t fs_base);

// The calling thread goes on from `context`.
[[noreturn]] void hkc_jump(const Context* context);

void hkc_return_from_signal();
}

}  // namespace hkc::host
