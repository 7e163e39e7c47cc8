#include "src/host/stopped/files/syncer.h"

#include "src/host/stopped/files/contents.h"
#include "src/host/stopped/memory/hash_cache.h"
#include "src/sys/syscall.h"

namespace hkc::host::files {

void Syncer::sync(int fd, const struct stat& status, bool whole) {
  constexpr unsigned kMostSingly = 32;
  if (whole_devices_.contains(status.st_dev)) return;
  whole = whole || ++singly_ > kMostSingly;
  if (whole) whole_devices_.insert(status.st_dev);
  const long result = sys::call(whole ? SYS_syncfs : S_ISDIR(status.st_mode) ? SYS_fsync : SYS_fdatasync, fd);
  // Some file systems have nothing to sync, and say so.
  const bool failed = result != 0 && result != -EINVAL && result != -EROFS && result != -ENOSYS;
  if (failed && error_ == 0) error_ = static_cast<int>(-result);
}

void Syncer::sync_file(int fd, const struct stat& status, const std::string& folder) {
  sync(fd, status, false);
  sync_folder(folder);
}

void Syncer::sync_folder(const std::string& path) {
  if (!folders_.insert(path).second) return;
  const Fd folder = open_aside(path.c_str());
  struct stat status{};
  if (!folder || fstat(folder.get(), &status) != 0) return;
  const FileHashCache::Key key(status, kSyncedOutput);
  if (FileHashCache::find(key)) return;
  const bool settled = has_settled(status);
  sync(folder.get(), status, false);
  if (settled && error_ == 0) FileHashCache::store(key, {});
}

void Syncer::sync_file_systems() {
  folders_.insert(".");
  for (const std::string& path : folders_) {
    const Fd folder = open_aside(path.c_str());
    if (struct stat status{}; folder && fstat(folder.get(), &status) == 0) sync(folder.get(), status, true);
  }
}

}  // namespace hkc::host::files
