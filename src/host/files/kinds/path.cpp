// Directories, and O_PATH descriptors of anything that has a name.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "src/base/log.h"
#include "src/host/files/inherited.h"
#include "src/host/files/kind.h"
#include "src/host/files/locks.h"
#include "src/host/files/system.h"
#include "src/host/files/unlinked_files.h"

namespace hkc::host::files {
namespace {

struct Path {
  std::string path;  // Empty: a directory that had been removed.
  int64_t offset = 0;
  std::vector<Lock> locks;

  void fields(auto& io) { io(path, offset, locks); }
};

bool is_path(const Probe& probe, const Saving&) {
  const mode_t mode = probe.status.st_mode;
  // An unlinked file is saved with its contents, however it is open.
  return S_ISDIR(mode) || ((probe.flags & O_PATH) != 0 && !(S_ISREG(mode) && probe.status.st_nlink == 0));
}

Result<std::string> save_path(const Probe& probe, Saving& saving) {
  const bool removed = probe.status.st_nlink == 0 || !probe.link.starts_with('/');
  if (removed && !S_ISDIR(probe.status.st_mode)) {
    return refuse(probe, fmt::format("an O_PATH descriptor of {}, which has no name", probe.link));
  }
  Result<std::vector<Lock>> locks = save_locks(probe, saving);
  if (!locks) return locks.error();
  if (saving.output == nullptr) return std::string();
  const int64_t offset = std::max<off_t>(lseek(probe.fd, 0, SEEK_CUR), 0);
  return encode(Path{removed ? "" : probe.link, offset, std::move(*locks)});
}

void check_path(const Description& description, const Restoring& restoring) {
  const auto saved = decode<Path>(description.state);
  if (saved.path.empty()) return;
  require_path(restoring.path(saved.path), "open folder or path");
  check_locks(saved.locks, restoring.path(saved.path), description);
}

Fd open_path(const Description& description, Restoring& restoring) {
  const auto saved = decode<Path>(description.state);
  if (saved.path.empty()) return make_removed_directory();
  const std::string path = restoring.path(saved.path);
  Fd fd = reopen(path, description);
  if (saved.offset != 0) must(lseek(fd.get(), saved.offset, SEEK_SET), "seek in " + printable(path));
  take_locks(saved.locks, path, fd.get());
  return fd;
}

}  // namespace

const Kind kPath{KindId::path, is_path, save_path, check_path, open_path};

}  // namespace hkc::host::files
