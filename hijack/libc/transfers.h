// Reads and writes that a checkpoint has cut short. The kernel restarts these itself, but not on a socket
// with a timeout, and not once a part has been transferred. The hook on write() is in files/writes.cpp.
#pragma once

#include <sys/types.h>

#include "hijack/libc/retry.h"

namespace hkc::hijack {

// Waits out the socket's timeout in a way that later checkpoints can't start again. False, with errno, if the
// call is to fail.
bool await_socket(int fd, short event);

template <class Call>
[[gnu::always_inline]] inline ssize_t retry_transfer(int fd, short event, Call call) {
  bool first = true;
  return retry([&]() -> ssize_t {
    if (first || await_socket(fd, event)) {
      first = false;
      return call();
    }
    return -1;
  });
}

// For a call that blocks until all of `size` is done. `call` takes how much is.
template <class Call>
[[gnu::always_inline]] inline ssize_t transfer_all(int fd, short event, size_t size, Call call) {
  for (size_t done = 0;;) {
    const host::InterruptionWatch watch;
    const ssize_t result = retry_transfer(fd, event, [&] { return call(done); });
    if (result <= 0) return done ? done : result;
    done += result;
    if (done >= size || !watch.by_hkc()) return done;
  }
}

}  // namespace hkc::hijack
