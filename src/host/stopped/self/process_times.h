// The start times and CPU times in /proc/PID/stat, for the processes that a restart has brought back. A pid
// and a start time are how psutil and others tell one process from the next.
#pragma once

#include <sys/types.h>

#include <span>

#include "src/host/records/process.h"
#include "src/host/records/tree.h"

namespace hkc::host {

// Of the process with that real pid, as the job sees them.
ProcessTimes times_of(pid_t pid);

// In a restarted process. `own` is for a job of one process; hkc-restart gives those of a larger one.
void adopt_earlier_times(const HandOver& hand_over, const ProcessTimes& own);
bool has_earlier_times();

// What a process had used at the checkpoint; perhaps with that of the descendants that it has waited for.
CpuTicks earlier_ticks_of(pid_t seen_pid, bool with_reaped);
// The part of those descendants that were still there at the checkpoint.
CpuTicks earlier_ticks_of_reaped(pid_t seen_pid);

// `size` bytes at the start of `room` have just been read from `fd`, and show seen ids. If they are the stat
// of such a process, this puts its times in them. Returns the new size.
size_t show_times_in(int fd, std::span<char> room, size_t size);

}  // namespace hkc::host
