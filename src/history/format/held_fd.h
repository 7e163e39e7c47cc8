// A descriptor that hkc holds inside a program, which may close it and use its number for a file of its own.
#pragma once

#include <sys/stat.h>

#include "src/history/format/identity.h"
#include "src/sys/high_fd.h"
#include "src/sys/syscall.h"

namespace hkc::history {

class HeldFd {
 public:
  // Takes the result of an open, and moves it to a high number. Returns 0 or an error number.
  int adopt(long opened) {
    close();
    if (opened < 0) return -opened;
    fd_ = sys::move_high(opened);
    struct stat status{};
    identify(fd_, status);
    device_ = status.st_dev;
    inode_ = status.st_ino;
    return 0;
  }

  // Whether the number still stands for the same file. `status` is as from identify().
  bool is_intact(struct stat& status) const {
    return fd_ >= 0 && identify(fd_, status) && status.st_dev == device_ && status.st_ino == inode_;
  }
  bool is_intact() const {
    struct stat status;
    return is_intact(status);
  }

  int get() const { return fd_; }
  void forget() { fd_ = -1; }
  void close() {
    if (is_intact()) sys::call(SYS_close, fd_);
    forget();
  }

 private:
  int fd_ = -1;
  dev_t device_ = 0;
  ino_t inode_ = 0;
};

}  // namespace hkc::history
