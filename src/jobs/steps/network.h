// The TCP connections between the hub and each hkc-task.
#pragma once

#include "src/jobs/steps/connection.h"
#include "src/jobs/steps/protocol.h"

namespace hkc::jobs::steps {

// Listens on all of this host's addresses, and puts them, the port and new secrets into `ticket`. The result
// never blocks. fail()s on an error.
Fd listen_for_tasks(Ticket& ticket);
// Empty if nobody is calling.
Fd accept_task(int listener);

// Tries the hub's addresses, the nearest first, until one answers with the greeting.
Result<Connection> connect_to_hub(const Ticket& ticket);

}  // namespace hkc::jobs::steps
