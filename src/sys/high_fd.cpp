#include "src/sys/high_fd.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cerrno>

#include "src/sys/syscall.h"

namespace hkc::sys {

namespace {

// The kernel sizes the descriptor table by the highest number in use, and copies it at each fork.
constexpr rlim_t kCeiling = 4096;
// As the signal for O_ASYNC, which is part of the description. glibc lets no program handle this one.
constexpr int kPassingTag = 33;

// A bit for each number that has ever been given out.
constinit std::array<std::atomic<uint64_t>, kCeiling / 64> given_out{};

}  // namespace

int duplicate_high(int fd) {
  constexpr int kRoom = 64;
  rlimit limit{};
  call(SYS_getrlimit, RLIMIT_NOFILE, &limit);
  const int top = static_cast<int>(std::min(limit.rlim_cur, kCeiling));
  int high = -EMFILE;
  for (int from = std::max(top - kRoom, top / 2); high < 0 && from > STDERR_FILENO; from /= 2)
    high = call(SYS_fcntl, fd, F_DUPFD_CLOEXEC, from);
  if (high >= 0 && high < top) given_out[high / 64] |= uint64_t{1} << (high % 64);
  return high;
}

int move_high(int fd) {
  const int high = fd < 0 ? fd : duplicate_high(fd);
  if (high < 0) return fd;
  call(SYS_close, fd);
  return high;
}

int tag_as_passing(int fd) {
  if (fd >= 0) call(SYS_fcntl, fd, F_SETSIG, kPassingTag);
  return fd;
}

void close_passing(bool (*stays)(int fd)) {
  for (size_t word = 0; word < given_out.size(); ++word) {
    for (uint64_t bits = given_out[word]; bits != 0; bits &= bits - 1) {
      const int fd = static_cast<int>(word * 64) + std::countr_zero(bits);
      if (call(SYS_fcntl, fd, F_GETSIG) == kPassingTag && !stays(fd)) call(SYS_close, fd);
    }
  }
}

}  // namespace hkc::sys
