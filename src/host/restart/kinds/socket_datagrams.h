// Sending a socket its unread datagrams again, each from its old address. Nothing leaves the machine.
// Everything here fails by fail().
#pragma once

#include "src/host/records/kinds.h"
#include "src/host/restart/restoring.h"

namespace hkc::host::files {

void check_datagrams(const Socket& saved, const Restoring& restoring);
// Once all of the job's sockets are bound, and have their numbers.
void refill_datagrams(int fd, const Socket& saved);

}  // namespace hkc::host::files
