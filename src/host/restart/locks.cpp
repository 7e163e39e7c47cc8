#include "src/host/restart/locks.h"

#include <fcntl.h>
#include <unistd.h>

#include "src/base/log.h"
#include "src/host/stopped/kinds/locks.h"

namespace hkc::host::files {
namespace {

[[noreturn]] void fail_to_lock(const std::string& path) {
  if (errno != EAGAIN && errno != EACCES) fail(os_error("can't lock {} again", printable(path)));
  fail(Error{fmt::format("another process holds the lock that the program had on {}", printable(path)),
             "end that process, or use a copy of the file with --map OLD=NEW", EBUSY});
}

}  // namespace

void check_locks(std::span<const Lock> locks, const std::string& path, const Description& description) {
  if (locks.empty() || access(path.c_str(), F_OK) != 0) return;
  const Fd file = reopen(path, description);
  for (const Lock& lock : locks) {
    if (lock.owner == Lock::Owner::flock) {
      if (!try_lock(lock, file.get())) fail_to_lock(path);  // It has no call that only asks.
      continue;
    }
    struct flock range = range_of(lock);
    if (fcntl(file.get(), F_OFD_GETLK, &range) != 0) fail_to_lock(path);
    errno = EAGAIN;
    if (range.l_type != F_UNLCK) fail_to_lock(path);
  }
}

void take_locks(std::span<const Lock> locks, const std::string& path, int fd) {
  for (const Lock& lock : locks) {
    if (lock.owner != Lock::Owner::process && !try_lock(lock, fd)) fail_to_lock(path);
  }
}

}  // namespace hkc::host::files
