#include "src/sys/pipe_position.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <cerrno>

#include "src/sys/syscall.h"

namespace hkc::sys {
namespace {

// Where the three locks start. A published number is one less than its lock's length.
constexpr off_t kMutexByte = 0;
constexpr off_t kOffsetBytes = 2;
constexpr off_t kStreamBytes = 1LL << 62;

bool lock_range(int fd, short type, off_t start, uint64_t length = 1) {
  struct flock range{.l_type = type, .l_start = start, .l_len = static_cast<off_t>(length)};
  long result = 0;
  do {
    result = call(SYS_fcntl, fd, F_OFD_SETLKW, &range);
  } while (result == -EINTR);
  return result == 0;
}

std::optional<uint64_t> published_at(int fd, off_t start) {
  struct flock range{.l_type = F_WRLCK, .l_start = start, .l_len = 1};
  if (call(SYS_fcntl, fd, F_OFD_GETLK, &range) != 0 || range.l_type == F_UNLCK || range.l_start != start)
    return std::nullopt;
  return range.l_len - 1;
}

}  // namespace

std::optional<PipePosition> read_position(int fd) {
  const std::optional<uint64_t> stream = published_at(fd, kStreamBytes);
  if (!stream || !lock_range(fd, F_RDLCK, kMutexByte)) return std::nullopt;
  const std::optional<uint64_t> written = published_at(fd, kOffsetBytes);
  int unread = 0;
  const bool known = written && call(SYS_ioctl, fd, FIONREAD, &unread) == 0;
  lock_range(fd, F_UNLCK, kMutexByte);
  return known ? std::optional(PipePosition{*stream, *written - unread}) : std::nullopt;
}

bool publish_position(int holder, PipePosition written) {
  return lock_range(holder, F_RDLCK, kOffsetBytes, written.offset + 1) &&
         lock_range(holder, F_RDLCK, kStreamBytes, written.stream + 1);
}

PipeWriteLock::PipeWriteLock(int write_end) : fd_(write_end) { lock_range(fd_, F_WRLCK, kMutexByte); }

PipeWriteLock::~PipeWriteLock() { lock_range(fd_, F_UNLCK, kMutexByte); }

}  // namespace hkc::sys
