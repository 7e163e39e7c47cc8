// Copying what a unix or UDP socket holds, without taking it.
#pragma once

#include <vector>

#include "src/host/records/kinds.h"
#include "src/host/stopped/descriptors/probe.h"

namespace hkc::host::files {

// A stream gives one piece. Datagram::source_fd is left at -1.
Result<std::vector<Datagram>> peek_queue(const Probe& probe, int type);

}  // namespace hkc::host::files
