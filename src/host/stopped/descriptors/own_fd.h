// hkc's own descriptors inside the app. They sit at high numbers, so that the app's next open() returns
// what it would without us, and they are never saved.
#pragma once

#include <cstdint>
#include <utility>

#include "src/base/error.h"
#include "src/base/file.h"

namespace hkc::host::files {

class OwnFd {
 public:
  OwnFd() = default;
  OwnFd(OwnFd&& other) noexcept : ticket_(std::exchange(other.ticket_, 0)) {}
  OwnFd& operator=(OwnFd&& other) noexcept {
    reset();
    ticket_ = std::exchange(other.ticket_, 0);
    return *this;
  }
  ~OwnFd() { reset(); }

  // Moves `fd` to a high number, close-on-exec. On a failure the result is empty, and errno is set.
  static OwnFd try_adopt(Fd fd);
  // The same for ordinary code.
  static Result<OwnFd> adopt(Fd fd) {
    if (OwnFd own = try_adopt(std::move(fd)); own.ticket_ != 0) return own;
    return os_error("can't move a descriptor out of the app's way");
  }

  // -1 once the descriptor is gone: after a restart, or because the app closed it. Costs one fstat.
  int get() const noexcept;
  explicit operator bool() const noexcept { return get() >= 0; }
  void reset() noexcept;

 private:
  uint64_t ticket_ = 0;
};

bool is_own_fd(int fd) noexcept;
// CRIU gives sockets and memfds new identities. Call the first before it may dump the process, and the second
// once it is seen to have restored it.
void forget_closed_own_fds() noexcept;
void recognise_own_fds_anew() noexcept;

// A restarted process has none of them. Snapshot::resume_after_restart() calls this.
void forget_own_fds() noexcept;

}  // namespace hkc::host::files
