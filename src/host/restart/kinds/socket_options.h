#pragma once

#include <span>

#include "src/host/records/kinds.h"

namespace hkc::host::files {

// Warns of any that this machine won't take.
void apply_options(int fd, std::span<const SocketOption> options);

}  // namespace hkc::host::files
