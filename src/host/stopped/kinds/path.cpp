// Directories, and O_PATH descriptors of anything that has a name.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "src/host/records/kinds.h"
#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/kinds/kind.h"
#include "src/host/stopped/kinds/locks.h"

namespace hkc::host::files {
namespace {

bool is_directory_or_path(const Probe& probe, const Saving&) {
  const mode_t mode = probe.status.st_mode;
  // An unlinked file is saved with its contents, however it is open.
  return S_ISDIR(mode) || ((probe.flags & O_PATH) != 0 && !(S_ISREG(mode) && probe.is_deleted()));
}

Result<std::string> save_path(const Probe& probe, Saving& saving) {
  const bool removed = probe.status.st_nlink == 0 || !probe.link.starts_with('/');
  if (removed && !S_ISDIR(probe.status.st_mode)) {
    return refuse(probe, compose("an O_PATH descriptor of {}, which has no name", probe.link));
  }
  Result<std::vector<Lock>> locks = save_locks(probe, saving);
  if (!locks) return locks.error();
  if (saving.output == nullptr) return std::string();
  const int64_t offset = std::max<off_t>(lseek(probe.fd, 0, SEEK_CUR), 0);
  return encode(Path{removed ? "" : probe.link, offset, std::move(locks.unchecked()),
                     removed ? probe.link : "", removed ? probe.status.st_ino : 0});
}

}  // namespace

const Kind kPath{KindId::path, is_directory_or_path, save_path};

}  // namespace hkc::host::files
