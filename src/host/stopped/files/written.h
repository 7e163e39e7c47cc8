// The paths that the app has written or made since it started. Many programs close each file when it is
// complete, and a checkpoint must still sync those files, note their state, and carry the temporary ones.
//
// The hooks call these after a call has succeeded. They make no system call and take no lock, so they cost
// next to nothing, and are safe in a signal handler or a vfork child.
#pragma once

namespace hkc::host::files {

// `path`, as the *at() calls take it, was opened for writing, made, or renamed to.
void note_written(int folder, const char* path) noexcept;
// It was unlinked, removed, or renamed from.
void note_removed(int folder, const char* path) noexcept;
// The app is starting a child, which may write any file.
void note_unseen_writer() noexcept;

}  // namespace hkc::host::files
