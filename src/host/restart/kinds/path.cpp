#include <unistd.h>

#include "src/base/log.h"
#include "src/host/records/kinds.h"
#include "src/host/restart/carried.h"
#include "src/host/restart/locks.h"
#include "src/host/restart/opener.h"
#include "src/host/restart/unlinked_files.h"
#include "src/host/stopped/descriptors/system.h"

namespace hkc::host::files {
namespace {

void check_path(const Description& description, const Restoring& restoring) {
  const auto saved = decode<Path>(description.state);
  if (saved.path.empty()) return;
  const std::string path = restoring.path(saved.path);
  if (!restoring.look(path) && is_carried(restoring, saved.path)) return;
  restoring.require(path, "open folder or path");
  check_locks(saved.locks, restoring.present_path(path), description);
}

Fd open_removed(const Path& saved, const Description& description, Restoring& restoring) {
  constexpr std::string_view kMark = " (deleted)";
  if (!saved.last_path.ends_with(kMark)) return make_removed_directory();
  Fd& folder = restoring.removed_folders[{saved.last_path, saved.inode}];
  if (!folder)
    folder = make_removed_directory(
        restoring.path(saved.last_path.substr(0, saved.last_path.size() - kMark.size())));
  return reopen(path_of_fd(folder.get()), description);
}

Fd open_path(const Description& description, Restoring& restoring) {
  const auto saved = decode<Path>(description.state);
  if (saved.path.empty()) return open_removed(saved, description, restoring);
  const std::string path = restoring.path(saved.path);
  Fd fd = reopen(path, description);
  if (saved.offset != 0) must(lseek(fd.get(), saved.offset, SEEK_SET), "seek in " + printable(path));
  take_locks(saved.locks, path, fd.get());
  return fd;
}

}  // namespace

const Opener kPathOpener{KindId::path, check_path, open_path};

}  // namespace hkc::host::files
