// Records what it takes to undo the program's changes to files, before it makes them (format/records.h).
//
// Any of the program's threads may call these, also in a signal handler or a vfork child. They allocate
// nothing, leave errno alone, and never make the program's call fail: where they can't keep the old state,
// they record that it is lost. Until the first epoch has begun they do next to nothing.
//
// Most writes are answered from a cache of descriptors (state/descriptors.h), with no system call. All else
// takes a Session (session.h), in which contents.h and names.h decide what to record. What a process has
// recorded in this epoch is in state/known_files.h. epochs.h starts and steers all this.
//
// A checkpoint may stop a thread between begin() and its call, and the records that it made then belong to
// the epoch before. So each thread keeps its change (pending.h), to be protected again before it goes on.
#pragma once

#include "src/history/recorder/change.h"

namespace hkc::history {

bool is_recording() noexcept;

// A hook calls begin(), makes the program's call, and gives its result to end(). A checkpoint may come at any
// point in between. They are not a guard, since a thread that is cancelled must find nothing to unwind.
void begin(const Change& change) noexcept;
// `result` is negative if the call failed, with the reason in errno. It is the descriptor for an open, and
// the count for a write, and the address for a mapping. True means that the disk was full and the history has
// made room: begin again.
bool end(long result) noexcept;

// Each stopped thread calls this before it goes on, after a checkpoint or a restart, once the epoch has begun
// (epochs.h). The thread may be between begin() and its call. If it is not, this makes no system call.
void protect_interrupted_change() noexcept;

// `fd` has just been made, replaced or closed, other than by a Change, or its flags have been set.
void forget_descriptor(int fd) noexcept;
void forget_descriptors(unsigned first, unsigned last) noexcept;
// `fd` is about to be closed.
void note_closing(int fd) noexcept;
// The offset of `fd` may have been set.
void note_seek(int fd) noexcept;
// The program is starting a child, which will share its descriptors.
void note_child() noexcept;
// Comes first in the child of a fork.
void note_forked() noexcept;
// The child is one that libhkc can't enter.
void note_unseen_child() noexcept;
// Changes to `path`, or to any file if that is null, can't be seen from now on.
void note_lost(const char* path, const char* reason) noexcept;

}  // namespace hkc::history
