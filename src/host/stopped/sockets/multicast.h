// The multicast groups that a UDP socket has joined.
#pragma once

#include <vector>

#include "src/host/records/kinds.h"

namespace hkc::host::files {

// Adds an MCAST_MSFILTER for each.
void add_multicast_groups(int fd, std::vector<SocketOption>& options);

}  // namespace hkc::host::files
