// The copy-on-write clones that let the app run on while its image is written.
//
// They are made like fork(), but the app sees nothing of them: no atfork handlers, no SIGCHLD, nothing for
// wait(). The functions that make one return 0 in the clone, or its pid, or minus an error number.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>

namespace hkc::host {

// `cost` is MemorySnapshot::background_cost().
bool has_room_for_clone(uint64_t free_memory, uint64_t cost);

// It writes the image of one process, and has only the descriptors in `keep`. The caller must reap it.
pid_t clone_writer(std::span<const int> keep);
// It keeps a member's memory for the collector, and has only `link`. The stop signal's handler reaps it.
pid_t clone_holder(int link);
// It has all descriptors, and the job's mark, until it calls become_background_process(). The caller must
// reap it.
pid_t clone_collector();
// Lets go of all that is the app's, but for `keep`.
void become_background_process(std::span<int> keep);

}  // namespace hkc::host
