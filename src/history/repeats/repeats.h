// Leaves out the appends that a restarted job repeats; see table.h. Safe in a signal handler.
#pragma once

#include <sys/uio.h>

#include <cstdint>
#include <span>

namespace hkc::history {

// Once a process has joined a history: at its start, or after a restart.
void load_repeats();
// Once an epoch has begun, while all of the job's threads stand still.
void save_repeats();

// The program is about to write `pieces` to `fd`. Returns how many bytes at their start are in the file
// already, and counts those as repeated. It makes no system call unless there are appends to repeat.
uint64_t skip_repeated(int fd, std::span<const iovec> pieces);
// mkdir() has found `path` to exist. Whether the job itself made it, after its checkpoint.
bool take_repeated_folder(int folder, const char* path);

}  // namespace hkc::history
