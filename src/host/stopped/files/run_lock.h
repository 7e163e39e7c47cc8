// The lock by which a restart knows that a run is alive, and may still write its output files.
#pragma once

namespace hkc::host::files {

// Takes a shared lock on `path` until the process ends. A shared file system shows it to other machines.
// Where there are no locks it does nothing, and find_writer() is all that a restart has.
void hold_run_lock(const char* path);

// Takes an OFD lock of this type, without waiting. False, with errno set, if it can't.
bool lock_whole_file(int fd, short type);

}  // namespace hkc::host::files
