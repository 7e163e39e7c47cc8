#include "src/host/files/locks.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "src/base/log.h"
#include "src/host/files/contents.h"
#include "src/host/files/inherited.h"
#include "src/host/files/system.h"
#include "src/sys/text.h"

namespace hkc::host::files {
namespace {

struct flock range_of(const Lock& lock) {
  return {.l_type = static_cast<short>(lock.exclusive ? F_WRLCK : F_RDLCK),
          .l_whence = SEEK_SET,
          .l_start = lock.start,
          .l_len = lock.length};
}

bool take(const Lock& lock, int fd) {
  if (lock.owner == Lock::Owner::flock) return flock(fd, (lock.exclusive ? LOCK_EX : LOCK_SH) | LOCK_NB) == 0;
  struct flock range = range_of(lock);
  return fcntl(fd, lock.owner == Lock::Owner::process ? F_SETLK : F_OFD_SETLK, &range) == 0;
}

// Tells by trying. Nothing says whose a lock is, so another process's counts too.
bool may_be_locked(const Probe& probe) {
  bool locked = false;
  read_aside(path_of_fd(probe.fd), [&](int other) {
    struct flock range = range_of({.exclusive = true});
    locked = (fcntl(other, F_GETLK, &range) == 0 && range.l_type != F_UNLCK) ||
             (flock(other, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK);
    return true;
  });
  return locked;
}

[[noreturn]] void fail_to_lock(const std::string& path) {
  if (errno != EAGAIN && errno != EACCES) fail(os_error("can't lock {} again", printable(path)));
  fail(Error{fmt::format("another process holds the lock that the program had on {}", printable(path)),
             "end that process, or use a copy of the file with --map OLD=NEW", EBUSY});
}

}  // namespace

Result<std::vector<Lock>> save_locks(const Probe& probe, Saving& saving) {
  std::vector<Lock> locks;
  const std::string info = probe.info();
  if (is_terse(info) && saving.output != nullptr && may_be_locked(probe))
    return refuse(probe, fmt::format("{} with a lock, which this kernel doesn't show", probe.link));
  for (const std::string_view line : split(info, "\n")) {
    // lock: 1: POSIX ADVISORY WRITE 1234 08:01:77 0 EOF
    const std::vector<std::string_view> words = split(line, " \t");
    if (words.size() != 9 || words[0] != "lock:") continue;
    Lock lock{.exclusive = words[4] == "WRITE", .start = static_cast<int64_t>(sys::to_number(words[7]))};
    if (words[8] != "EOF") lock.length = static_cast<int64_t>(sys::to_number(words[8])) - lock.start + 1;
    if (words[2] == "FLOCK") {
      lock.owner = Lock::Owner::flock;
    } else if (words[2] == "OFDLCK") {
      lock.owner = Lock::Owner::description;
    } else if (words[2] != "POSIX") {
      return refuse(probe, fmt::format("{} with a lease, which hkc can't save", probe.link));
    } else if (saving.output != nullptr) {
      saving.output->late.add(probe.fd, "lock it again", [lock, fd = probe.fd] { return take(lock, fd); });
    }
    locks.push_back(lock);
  }
  return locks;
}

void check_locks(std::span<const Lock> locks, const std::string& path, const Description& description) {
  if (locks.empty() || access(path.c_str(), F_OK) != 0) return;
  const Fd file = reopen(path, description);
  for (const Lock& lock : locks) {
    if (lock.owner == Lock::Owner::flock) {
      if (!take(lock, file.get())) fail_to_lock(path);  // It has no call that only asks.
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
    if (lock.owner != Lock::Owner::process && !take(lock, fd)) fail_to_lock(path);
  }
}

}  // namespace hkc::host::files
