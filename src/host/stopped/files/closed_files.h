// The files that the app has written and closed (written.h). They are synced, and entered in the table, so
// that a restart notices a change that the file history has no record of.
#pragma once

#include <sys/types.h>

#include <set>
#include <utility>
#include <vector>

#include "src/host/stopped/files/hasher.h"

namespace hkc::host::files {

using InodeSet = std::set<std::pair<dev_t, ino_t>>;

// In the writer, under run_aside(). It leaves out those in `listed`.
std::vector<File> finish_closed_files(InodeSet listed, Past& past, Hasher& hasher, Syncer& syncer);

}  // namespace hkc::host::files
