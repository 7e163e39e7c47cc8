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

// Numbers from the ceiling on are never in it.
class Numbers {
 public:
  constexpr Numbers() = default;

  bool has(int fd) const { return fits(fd) && (words_[fd / 64] & bit(fd)) != 0; }
  void add(int fd) {
    if (fits(fd)) words_[fd / 64] |= bit(fd);
  }
  // Returns whether it was there.
  bool remove(int fd) { return fits(fd) && (words_[fd / 64].fetch_and(~bit(fd)) & bit(fd)) != 0; }

  void for_each(const auto& visit) const {
    for (size_t word = 0; word < words_.size(); ++word)
      for (uint64_t bits = words_[word]; bits != 0; bits &= bits - 1)
        visit(static_cast<int>(word * 64) + std::countr_zero(bits));
  }

 private:
  static bool fits(int fd) { return static_cast<rlim_t>(fd) < kCeiling; }
  static uint64_t bit(int fd) { return uint64_t{1} << (fd % 64); }

  std::array<std::atomic<uint64_t>, kCeiling / 64> words_{};
};

constinit Numbers given_out;
constinit Numbers duplicates;

}  // namespace

int duplicate_high(int fd) {
  constexpr int kRoom = 64;
  rlimit limit{};
  call(SYS_getrlimit, RLIMIT_NOFILE, &limit);
  const int top = static_cast<int>(std::min(limit.rlim_cur, kCeiling));
  int high = -EMFILE;
  for (int from = std::max(top - kRoom, top / 2); high < 0 && from > STDERR_FILENO; from /= 2)
    high = call(SYS_fcntl, fd, F_DUPFD_CLOEXEC, from);
  if (high >= 0 && high < top) given_out.add(high);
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

int duplicate_as_passing(int fd) {
  const int copy = duplicate_high(fd);
  duplicates.add(copy);
  return copy;
}

void close_duplicate(int fd) {
  duplicates.remove(fd);
  call(SYS_close, fd);
}

void close_passing(bool (*stays)(int fd)) {
  given_out.for_each([&](int fd) {
    if (duplicates.remove(fd) || (call(SYS_fcntl, fd, F_GETSIG) == kPassingTag && !stays(fd)))
      call(SYS_close, fd);
  });
}

bool was_given_out(int fd) { return given_out.has(fd); }

bool is_passing_or_closed(int fd) {
  if (duplicates.has(fd)) return true;
  const long tag = call(SYS_fcntl, fd, F_GETSIG);
  return tag == kPassingTag || tag == -EBADF;
}

}  // namespace hkc::sys
