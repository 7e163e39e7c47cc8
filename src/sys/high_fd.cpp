#include "src/sys/high_fd.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "src/sys/syscall.h"

namespace hkc::sys {

int duplicate_high(int fd) {
  // The kernel sizes the descriptor table by the highest number in use, and copies it at each fork.
  constexpr rlim_t kCeiling = 4096;
  constexpr int kRoom = 64;
  rlimit limit{};
  call(SYS_getrlimit, RLIMIT_NOFILE, &limit);
  const int top = static_cast<int>(std::min(limit.rlim_cur, kCeiling));
  int high = -EMFILE;
  for (int from = std::max(top - kRoom, top / 2); high < 0 && from > STDERR_FILENO; from /= 2)
    high = call(SYS_fcntl, fd, F_DUPFD_CLOEXEC, from);
  return high;
}

int move_high(int fd) {
  const int high = fd < 0 ? fd : duplicate_high(fd);
  if (high < 0) return fd;
  call(SYS_close, fd);
  return high;
}

}  // namespace hkc::sys
