// Reads and writes that a checkpoint has cut short. The kernel restarts these itself, but not on a socket
// with a timeout, and not once a part has been transferred. The hook on write() is in files/writes.cpp.
#pragma once

#include <poll.h>
#include <sys/types.h>
#include <sys/uio.h>

#include <span>

#include "hijack/libc/retry.h"

namespace hkc::hijack {

// Waits out the socket's timeout in a way that later checkpoints can't start again. False, with errno, if the
// call is to fail.
bool await_socket(int fd, short event);
// `size` is what a read from `fd` into `room` has returned. Mends what a restart has changed in /proc.
ssize_t as_the_app_sees(int fd, std::span<char> room, ssize_t size);
// Whether only a signal can have made a write short, and that can't have been the app's.
bool was_cut_for_nothing(int fd);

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

// For a call that blocks until all of `size` is done. `call` takes how much is, and may return 0 to give up.
template <class Call>
[[gnu::always_inline]] inline ssize_t transfer_all(int fd, short event, size_t size, Call call) {
  for (size_t done = 0;;) {
    const host::InterruptionWatch watch;
    const ssize_t result = retry_transfer(fd, event, [&] { return call(done); });
    if (result <= 0) return done ? done : result;
    done += result;
    if (done >= size || !(watch.by_hkc() || (event == POLLOUT && was_cut_for_nothing(fd)))) return done;
  }
}

// The same for a call with a list of pieces, which the kernel may yet find to be invalid. `call` takes the
// pieces, and whether they are a later part. `skipped` bytes are done already, and count in the result.
template <class Call>
[[gnu::always_inline]] inline ssize_t transfer_pieces(int fd, short event, std::span<const iovec> pieces,
                                                      Call call, size_t skipped = 0) {
  size_t done = skipped;
  for (size_t into_first = skipped;;) {
    while (done != 0 && !pieces.empty() && into_first >= pieces[0].iov_len) {
      into_first -= pieces[0].iov_len;
      pieces = pieces.subspan(1);
    }
    if (done != 0 && pieces.empty()) return done;
    iovec rest{};
    if (into_first != 0)
      rest = {static_cast<char*>(pieces[0].iov_base) + into_first, pieces[0].iov_len - into_first};
    const std::span<const iovec> next = into_first != 0 ? std::span<const iovec>(&rest, 1) : pieces;
    const host::InterruptionWatch watch;
    const ssize_t result = retry_transfer(fd, event, [&] { return call(next, done != 0); });
    if (result <= 0) return done ? done : result;
    const bool by_hkc = watch.by_hkc();
    size_t wanted = 0;
    for (const iovec& piece : next) wanted += piece.iov_len;
    done += result;
    into_first += result;
    if (static_cast<size_t>(result) < wanted && !by_hkc && !(event == POLLOUT && was_cut_for_nothing(fd)))
      return done;
  }
}

}  // namespace hkc::hijack
