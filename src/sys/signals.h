// Signal masks in the kernel's own form. Unlike libc's functions, these also reach signals 32 and 33.
#pragma once

#include <csignal>

#include "src/sys/syscall.h"

namespace hkc::sys {

using SignalSet = uint64_t;
inline constexpr int kLastSignal = 64;
inline constexpr SignalSet kAllSignals = ~SignalSet{0};

constexpr SignalSet signal_bit(int number) { return SignalSet{1} << (number - 1); }

// Returns the calling thread's old mask.
inline SignalSet set_signal_mask(SignalSet mask) {
  SignalSet old = 0;
  call(SYS_rt_sigprocmask, SIG_SETMASK, &mask, &old, sizeof mask);
  return old;
}

inline SignalSet pending_signals() {
  SignalSet pending = 0;
  call(SYS_rt_sigpending, &pending, sizeof pending);
  return pending;
}

}  // namespace hkc::sys
