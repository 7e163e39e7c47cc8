#include "src/host/stopped/kinds/locks.h"

#include <fcntl.h>
#include <linux/kcmp.h>
#include <sys/file.h>
#include <unistd.h>

#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/files/contents.h"
#include "src/sys/job_mark.h"
#include "src/sys/text.h"

namespace hkc::host::files {
namespace {

// Tells by trying. Nothing says whose a lock is, so another process's counts too.
bool may_be_locked(const Probe& probe) {
  bool locked = false;
  read_aside(path_of_fd(probe.fd).c_str(), [&](int other) {
    struct flock range = range_of({.exclusive = true});
    locked = (fcntl(other, F_GETLK, &range) == 0 && range.l_type != F_UNLCK) ||
             (flock(other, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK);
    return true;
  });
  return locked;
}

// A flock is named after its taker even when only a child is left to hold it.
bool answers_for(pid_t taker, int fd) {
  if (taker == sys::own_pid()) return true;
  if (taker != sys::call(SYS_getppid) || sys::JobMark::own().is_root(taker)) return false;
  const long order = sys::call(SYS_kcmp, sys::own_pid(), taker, KCMP_FILE, fd, fd);
  return order > 0 || order == -EBADF;
}

// A restart takes each flock in the root, and /proc/locks would go on naming that.
void take_over_late(const Probe& probe, const Lock& lock, LateSteps& late) {
  const sys::JobMark mark = sys::JobMark::own();
  if (!mark || mark.is_root(sys::own_pid())) return;
  late.add(probe.fd, "lock it again",
           [lock, fd = probe.fd] { return flock(fd, LOCK_UN) == 0 && try_lock(lock, fd); });
}

}  // namespace

struct flock range_of(const Lock& lock) {
  return {.l_type = static_cast<short>(lock.exclusive ? F_WRLCK : F_RDLCK),
          .l_whence = SEEK_SET,
          .l_start = lock.start,
          .l_len = lock.length};
}

bool try_lock(const Lock& lock, int fd) {
  if (lock.owner == Lock::Owner::flock) return flock(fd, (lock.exclusive ? LOCK_EX : LOCK_SH) | LOCK_NB) == 0;
  struct flock range = range_of(lock);
  return fcntl(fd, lock.owner == Lock::Owner::process ? F_SETLK : F_OFD_SETLK, &range) == 0;
}

Result<std::vector<Lock>> save_locks(const Probe& probe, Saving& saving) {
  std::vector<Lock> locks;
  const std::string info = probe.info();
  if (is_terse(info) && saving.output != nullptr && may_be_locked(probe))
    return refuse(probe, compose("{} with a lock, which this kernel doesn't show", probe.link));
  for (const std::string_view line : split(info, "\n")) {
    // lock: 1: POSIX ADVISORY WRITE 1234 08:01:77 0 EOF
    const std::vector<std::string_view> words = split(line, " \t");
    if (words.size() != 9 || words[0] != "lock:") continue;
    Lock lock{.exclusive = words[4] == "WRITE", .start = static_cast<int64_t>(sys::to_number(words[7]))};
    if (words[8] != "EOF") lock.length = static_cast<int64_t>(sys::to_number(words[8])) - lock.start + 1;
    if (words[2] == "FLOCK") {
      lock.owner = Lock::Owner::flock;
      if (saving.output != nullptr && answers_for(static_cast<pid_t>(sys::to_number(words[5])), probe.fd))
        take_over_late(probe, lock, saving.output->late);
    } else if (words[2] == "OFDLCK") {
      lock.owner = Lock::Owner::description;
    } else if (words[2] != "POSIX") {
      return refuse(probe, compose("{} with a lease, which hkc can't save", probe.link));
    } else if (saving.output != nullptr) {
      saving.output->late.add(probe.fd, "lock it again",
                              [lock, fd = probe.fd] { return try_lock(lock, fd); });
    }
    locks.push_back(lock);
  }
  return locks;
}

}  // namespace hkc::host::files
