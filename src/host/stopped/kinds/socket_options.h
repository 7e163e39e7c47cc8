// The options of a socket that can be read back.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "src/host/records/kinds.h"

namespace hkc::host::files {

std::optional<std::string> read_option(int fd, int level, int name);
// Of the level SOL_SOCKET. -1 on failure.
int int_option(int fd, int name);
std::vector<SocketOption> read_options(int fd);

}  // namespace hkc::host::files
