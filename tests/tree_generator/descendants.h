// The processes below this one, in whatever group or session. It must be a subreaper, to keep their orphans.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace hkc::test {

// Parents come first.
std::vector<pid_t> descendants();
// A line for each, with its state and what it waits for.
std::string describe_descendants();
// Stops all before it kills any, as a machine's crash would. `spared` is left for its owner to reap.
void kill_descendants(pid_t spared);

}  // namespace hkc::test
