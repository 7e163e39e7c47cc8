// System calls whose arguments or results are real ids (system_call.S).
//
// A restart may come between translating an id and the call, or while the call waits. So the call is made
// only if the numbering is still the one that was used, and a thread that is stopped goes back to that test.
// The result is then under that same numbering, whenever it is read.
#pragma once

#include <ucontext.h>

#include "src/ids/ids.h"

namespace hkc::ids {

// No system call fails with this.
inline constexpr long kRenumbered = -4095;

// `words` are the six arguments. Returns what the kernel does, or kRenumbered.
extern "C" long hkc_call_under(const Numbering* ids, long number, const long* words);

// For the stop handler.
void repeat_test_of_numbering(ucontext_t& context);

}  // namespace hkc::ids
