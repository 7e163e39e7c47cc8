#pragma once

#include <span>
#include <vector>

#include "src/base/error.h"
#include "src/base/settings/settings.h"

namespace hkc::host::files {

// Which descriptors would refuse a checkpoint now. It is cheap, and safe while the app runs. `skip` lists
// descriptors of hkc's that are not OwnFds.
std::vector<Error> blockers(Sockets sockets, std::span<const int> skip = {});

}  // namespace hkc::host::files
