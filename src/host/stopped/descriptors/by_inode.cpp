#include "src/host/stopped/descriptors/by_inode.h"

#include <fcntl.h>

#include <algorithm>

#include "src/host/records/files.h"
#include "src/host/stopped/descriptors/inherited.h"

namespace hkc::host::files {

ByInode::ByInode(std::span<const Probe> all) {
  for (const Probe& probe : all) {
    const bool wanted = S_ISFIFO(probe.status.st_mode) || S_ISSOCK(probe.status.st_mode);
    if (!wanted || (probe.flags & O_PATH) != 0) continue;
    Holders& holders = holders_[{probe.status.st_dev, probe.status.st_ino}];
    if (holders.first == nullptr) holders.first = &probe;
    if (can_read(probe.flags)) holders.reader = &probe;
    if (can_write(probe.flags)) holders.writer = &probe;
    if (std::ranges::all_of(probe.fds, [&](int fd) { return was_inherited_as(fd, probe.status); })) continue;
    holders.own_reader |= !can_write(probe.flags);
    holders.own_writer |= !can_read(probe.flags);
  }
}

Holders ByInode::find(dev_t device, ino_t inode) const {
  const auto found = holders_.find({device, inode});
  return found == holders_.end() ? Holders() : found->second;
}

}  // namespace hkc::host::files
