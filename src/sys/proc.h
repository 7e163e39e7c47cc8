// Reading /proc. Memory is described under /proc/thread-self, since /proc/self has none once the main thread
// has exited.
#pragma once

#include <span>
#include <string_view>

#include "src/sys/mapped_vector.h"

namespace hkc::sys {

// The fault point that makes /proc as terse as gVisor's: no pagemap, no masks in status, and only flags in
// fdinfo.
inline constexpr std::string_view kTerseProc = "terse-proc";

// Returns 0, or minus an error number. If `text` has to move, it starts again, so a list of mappings shows
// `text` where it ends up.
long read_proc(const char* path, MappedVector<char>& text);
// The start of the file; empty on an error.
std::string_view read_proc(const char* path, std::span<char> buffer);

// Appends the ids of this process's threads. Returns 0, or minus an error number.
long list_threads(MappedVector<pid_t>& tids);
// The file `name` of one of them; empty if the thread is gone.
std::string_view read_thread_file(pid_t tid, const char* name, MappedVector<char>& text);
// From a thread's "status". A main thread that has exited stays listed, as a zombie.
bool has_exited(std::string_view status);

}  // namespace hkc::sys
