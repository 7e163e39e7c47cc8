#pragma once

#include <cerrno>
#include <ctime>

#include "src/sys/signals.h"

namespace hkc::history {

// A write past RLIMIT_FSIZE also raises SIGXFSZ, which would end the program once its signals are unblocked.
// Given a write's error number, this takes that signal back, and returns the number.
inline int without_size_signal(int error) {
  const sys::SignalSet set = sys::signal_bit(SIGXFSZ);
  const timespec no_time = {};
  if (error == EFBIG) sys::call(SYS_rt_sigtimedwait, &set, 0, &no_time, sizeof set);
  return error;
}

}  // namespace hkc::history
