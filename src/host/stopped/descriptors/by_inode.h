// Finds the descriptions that lead to one pipe or socket, in a table that may hold thousands.
#pragma once

#include <map>
#include <span>
#include <utility>

#include "src/host/stopped/descriptors/probe.h"

namespace hkc::host::files {

struct Holders {
  const Probe* first = nullptr;
  const Probe* reader = nullptr;
  const Probe* writer = nullptr;
  // Whether the job has a use for each end of a pipe. An end that the launcher left open by mistake, or that
  // it opened for both reading and writing, is not evidence of that.
  bool own_reader = false;
  bool own_writer = false;
};

class ByInode {
 public:
  explicit ByInode(std::span<const Probe> all);

  // Empty if the table has no such pipe or socket. O_PATH descriptors don't count.
  Holders find(dev_t device, ino_t inode) const;
  Holders find(const Probe& probe) const { return find(probe.status.st_dev, probe.status.st_ino); }

 private:
  std::map<std::pair<dev_t, ino_t>, Holders> holders_;
};

}  // namespace hkc::host::files
