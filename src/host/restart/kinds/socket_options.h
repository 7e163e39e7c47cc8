#pragma once

#include <span>

#include "src/host/records/kinds.h"

namespace hkc::host::files {

// Warns of any that this machine won't take.
void apply_options(int fd, std::span<const SocketOption> options);
// By kNoReceiving and kNoSending.
void shut_down(int fd, int shut);

}  // namespace hkc::host::files
