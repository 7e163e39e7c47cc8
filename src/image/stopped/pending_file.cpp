#include "src/image/stopped/pending_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>

#include "src/sys/text.h"

namespace hkc::image {

int PendingFile::link_as(const char* name) noexcept {
  const int folder = folder_.get();
  if (hidden_name_[0] == 0) {
    const sys::FixedText<48> path("/proc/thread-self/fd/{}", file_.get());
    return linkat(AT_FDCWD, path.c_str(), folder, name, AT_SYMLINK_FOLLOW) == 0 ? 0 : errno;
  }
  if (renameat2(folder, hidden_name_.data(), folder, name, RENAME_NOREPLACE) == 0) return 0;
  // NFS has no such rename, but a link never replaces a file either.
  if (errno == EEXIST || linkat(folder, hidden_name_.data(), folder, name, 0) != 0) return errno;
  discard();
  return 0;
}

int PendingFile::publish(const char* name) noexcept {
  if (const int failure = link_as(name)) return failure;
  // EINVAL: this file system does not sync folders.
  return fsync(folder_.get()) == 0 || errno == EINVAL ? 0 : errno;
}

void PendingFile::discard() noexcept {
  if (hidden_name_[0] != 0) unlinkat(folder_.get(), hidden_name_.data(), 0);
}

}  // namespace hkc::image
