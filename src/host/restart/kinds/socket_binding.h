// Giving a socket its address back. Everything here fails by fail().
#pragma once

#include "src/host/restart/restoring.h"

namespace hkc::host::files {

// For any address but a path.
void bind_address(int fd, std::string_view address);
// For a path too. It replaces the file of a socket that is dead.
void bind_anywhere(int fd, std::string_view address, const Restoring& restoring);

// Where the file of a unix address goes. A relative name is taken from the program's working directory.
std::string socket_file(std::string_view address, const Restoring& restoring);
// Whether a dead socket's file is in the way. Fails if anything else is.
bool has_stale_file(const std::string& path);

}  // namespace hkc::host::files
