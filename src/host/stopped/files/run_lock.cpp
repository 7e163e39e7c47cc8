#include "src/host/stopped/files/run_lock.h"

#include <fcntl.h>

#include <new>

#include "src/host/stopped/descriptors/own_fd.h"

namespace hkc::host::files {
namespace {

// Never destroyed: the app's exit handlers may still write its output.
OwnFd& held_run_lock() {
  alignas(OwnFd) static constinit char room[sizeof(OwnFd)] = {};
  static constinit OwnFd* lock = nullptr;
  if (lock == nullptr) lock = new (room) OwnFd;
  return *lock;
}

}  // namespace

bool lock_whole_file(int fd, short type) {
  struct flock whole{.l_type = type};
  return fcntl(fd, F_OFD_SETLK, &whole) == 0;
}

void hold_run_lock(const char* path) {
  // Anew each time, in case someone has removed the file.
  Fd lock(open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!lock || !lock_whole_file(lock.get(), F_RDLCK)) return;
  if (OwnFd own = OwnFd::try_adopt(std::move(lock))) held_run_lock() = std::move(own);
}

}  // namespace hkc::host::files
