// The family of stat(). The hard links by which the history keeps deleted files must not show in its results:
// gzip refuses a file that has two, and the user of a lock file looks whether it has none.
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "hijack/libc/hook.h"
#include "src/history/recorder/epochs.h"

namespace hkc::hijack {
namespace {

// For a call that has succeeded. -1 if it has named the file.
int examined_descriptor(const Call& call) {
  const history::At at = call.path();
  if (call.fd() >= 0) return call.fd();
  return at.path == nullptr || at.path[0] == '\0' ? at.folder : -1;
}

long gets_status(Call& call) {
  const int result = static_cast<int>(call());
  if (result != 0 || !call.is_apps() || !history::is_recording()) return result;
  struct stat& status = *call.get<struct stat*>('b');
  status.st_nlink = history::programs_link_count(status, examined_descriptor(call));
  return 0;
}

long gets_extended_status(Call& call) {
  const int result = static_cast<int>(call());
  if (result != 0 || !call.is_apps() || !history::is_recording()) return result;
  struct statx& extended = *call.get<struct statx*>('b');
  struct stat status{};
  status.st_dev = makedev(extended.stx_dev_major, extended.stx_dev_minor);
  status.st_ino = extended.stx_ino;
  status.st_mode = extended.stx_mode;
  status.st_nlink = extended.stx_nlink;
  extended.stx_nlink = history::programs_link_count(status, examined_descriptor(call));
  return 0;
}

}  // namespace

HKC_WRAPPER(stat, "pb", gets_status)
HKC_WRAPPER(lstat, "pbl", gets_status)
HKC_WRAPPER(fstat, "fb", gets_status)
HKC_WRAPPER_OF(fstatat, SYS_newfstatat, "dpbL", gets_status)
HKC_WRAPPER(statx, "dpL-b", gets_extended_status)
HKC_FUNCTION_OF("GLIBC_2.2.5", __xstat, "-pb", gets_status)
HKC_FUNCTION_OF("GLIBC_2.2.5", __lxstat, "-pbl", gets_status)
HKC_FUNCTION_OF("GLIBC_2.2.5", __fxstat, "-fb", gets_status)
HKC_FUNCTION_OF("GLIBC_2.4", __fxstatat, "-dpbL", gets_status)

HKC_ALIAS(stat64, stat)
HKC_ALIAS(lstat64, lstat)
HKC_ALIAS(fstat64, fstat)
HKC_ALIAS(fstatat64, fstatat)
HKC_ALIAS(__xstat64, __xstat)
HKC_ALIAS(__lxstat64, __lxstat)
HKC_ALIAS(__fxstat64, __fxstat)
HKC_ALIAS(__fxstatat64, __fxstatat)

}  // namespace hkc::hijack
