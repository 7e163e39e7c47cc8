#include "src/history/format/copy.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "src/sys/syscall.h"

namespace hkc::history {
namespace {

int copy_data(int from, int to, long at, long end) {
  while (at < end) {
    long target = at;
    long copied = sys::call(SYS_copy_file_range, from, &at, to, &target, end - at, 0);
    // copy_file_range() does not cross file systems.
    if (copied <= 0) {
      sys::call(SYS_lseek, to, at, SEEK_SET);
      copied = sys::call(SYS_sendfile, to, from, &at, end - at);
    }
    if (copied <= 0 && copied != -EINTR) return -copied;
  }
  return 0;
}

}  // namespace

int copy_range(int from, int to, uint64_t offset, uint64_t length) {
  const long end = static_cast<long>(offset + length);
  for (long at = static_cast<long>(offset); at < end;) {
    const long data = sys::call(SYS_lseek, from, at, SEEK_DATA);
    if (data == -ENXIO || data >= end) break;
    at = std::max(at, data);
    const long hole = sys::call(SYS_lseek, from, at, SEEK_HOLE);
    const long stop = hole > at ? std::min(hole, end) : end;
    if (const int error = copy_data(from, to, at, stop)) return error;
    at = stop;
  }
  return -sys::call(SYS_ftruncate, to, end);
}

}  // namespace hkc::history
