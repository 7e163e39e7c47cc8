// Ends the processes that a failed start has left running. Beside a restart they would write the same files.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <vector>

#include "src/jobs/journal.h"

namespace hkc::jobs {

// Those with a checkpoint thread end by themselves, since killing a process whose GPU the driver has restored
// is reported to hang some hosts. Returns when they have, or at the deadline.
void ask_to_end(const std::vector<pid_t>& processes, std::chrono::steady_clock::time_point deadline);

// For a start whose `hkc run` has gone, so that they are no longer anybody's descendants. It ends this
// machine's processes that have one of the marks, unless their root is alive. Returns how many there were.
size_t end_remnants(const std::vector<NotedMark>& marks, std::chrono::milliseconds patience);

}  // namespace hkc::jobs
