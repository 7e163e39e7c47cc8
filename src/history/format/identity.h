#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "src/sys/syscall.h"

namespace hkc::history {

// An fstat() that gives only the device, inode, size and count of links. Once a file's times have been asked
// for, Linux 6.13 and later update them at its next write, which doubles the cost of a small one.
inline bool identify(int fd, struct stat& status) {
  struct statx found = {};
  if (sys::call(SYS_statx, fd, "", AT_EMPTY_PATH, STATX_INO | STATX_SIZE | STATX_NLINK, &found) != 0)
    return sys::call(SYS_fstat, fd, &status) == 0;
  status = {};
  status.st_dev = makedev(found.stx_dev_major, found.stx_dev_minor);
  status.st_ino = found.stx_ino;
  status.st_size = static_cast<off_t>(found.stx_size);
  status.st_nlink = found.stx_nlink;
  return true;
}

}  // namespace hkc::history
