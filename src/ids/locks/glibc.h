// The thread ids that glibc keeps for its own use, where no hook sees them.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>

namespace hkc::ids {

// At load, while no other thread changes the list of libraries.
void find_glibc();

// Whether `address` lies in a function of glibc's that reads the calling thread's id. A thread that was
// stopped there might go on after a restart with its old id in a register.
bool reads_own_id(uintptr_t address);

struct IdChange {
  pid_t old_id;
  pid_t new_id;
};
// In a restarted process whose threads stand still. Corrects the locks in glibc's static data, such as the
// loader's, and its note of the thread that serves SIGEV_THREAD timers.
void renumber_glibc(std::span<const IdChange> threads);

}  // namespace hkc::ids
