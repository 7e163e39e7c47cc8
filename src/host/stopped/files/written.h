// The paths that the app has written or made since it started. Many programs close each file when it is
// complete, and a checkpoint must still sync those files, note their state, and carry the temporary ones.
//
// What the hooks call makes no system call and takes no lock. So it costs the app next to nothing, and is
// safe in a signal handler or a vfork child. The tables have a fixed size, and what does not fit counts as
// unseen.
#pragma once

#include <cstdint>
#include <string_view>

#include "src/sys/mapped_vector.h"

namespace hkc::host::files {

// Call once, before main: notes the time, and where the app's temporary files go.
void note_start() noexcept;

// The hooks call these after a call has succeeded.

// `path`, as the *at() calls take it, was opened for writing, made, or renamed to.
void note_written(int folder, const char* path) noexcept;
// It was unlinked, removed, or renamed from.
void note_removed(int folder, const char* path) noexcept;
// The app is starting a child, which may write any file.
void note_unseen_writer() noexcept;

// For a checkpoint.

// By the clock that stamps files.
int64_t start_ns();
// TMPDIR, or else /tmp, with no slash at its end.
const char* temporary_folder_at_start();
// Whether the app has written or made this name, right in that folder. With a slash at its end, it asks for
// anything below the name.
bool has_written_temporary(std::string_view name);
// Whether the app has opened its stdout or stderr by a name such as /dev/stdout.
bool has_reopened(int stream);
// It rises whenever files may have been written that for_each_written() lacks.
uint64_t unseen_writes();
// The paths are as the app gave them, so they may be relative, or lead nowhere by now.
void for_each_written(void (*visit)(void* context, const char* path), void* context);

// In a process tree, each member lists its paths, and whoever saves the files takes them for its own. The
// paths are absolute, and a zero byte ends each. Listing asks for the working directory.
void list_written(sys::MappedVector<char>& list);
void adopt_written(std::string_view list);

}  // namespace hkc::host::files
