// The unread datagrams of a UDP socket, or of a unix socket that has a name.
//
// A program answers to where a datagram came from, so a restart must send each from its old address. It can
// do that for a socket of the job, and for one on this machine that has been closed.
#pragma once

#include <span>

#include "src/base/settings/settings.h"
#include "src/host/records/kinds.h"
#include "src/host/stopped/descriptors/probe.h"
#include "src/host/stopped/sockets/endpoint.h"

namespace hkc::host::files {

// The one among `all` that would get a datagram for `place`, which must be on this machine. Null if none.
const Probe* udp_socket_at(const Endpoint& place, std::span<const Probe> all);

// Fills in the queue of `socket`. Any other datagram refuses the checkpoint, or is dropped by Sockets::reset.
Status note_datagrams(const Probe& probe, std::span<const Probe> all, Sockets policy, Socket& socket);

}  // namespace hkc::host::files
