// Records what it takes to undo the program's changes to files, before it makes them (format/records.h).
//
// Any of the program's threads may call these, also in a signal handler or a vfork child. They allocate
// nothing, leave errno alone, and never make the program's call fail: where they can't keep the old state,
// they record that it is lost. Until the first epoch has begun they do next to nothing.
#pragma once

#include <fcntl.h>
#include <sys/types.h>

#include <cstdint>

namespace hkc::history {

// A path as the *at() calls take it.
struct At {
  int folder = AT_FDCWD;
  const char* path = nullptr;
};

// A call that may change a file.
struct Change {
  enum class Kind : uint8_t {
    open,        // `at`, and open()'s `flags`.
    write,       // `length` bytes to `fd`, at `offset`; also holes and copies. `flags` may have O_APPEND.
    resize,      // `fd`, or else `at`, to `length`.
    map,         // `length` bytes of `fd` at `offset` become a shared, writable mapping.
    attributes,  // The mode or times of `fd`, or else `at`. `flags` may have AT_SYMLINK_NOFOLLOW.
    create,      // mkdir, symlink, link or mknod makes `at`.
    remove,      // unlink or rmdir of `at`.
    rename,      // `at` to `to`, with renameat2()'s `flags`.
  };
  static constexpr int64_t kAtFileOffset = -1;

  Kind kind = Kind::write;
  int fd = -1;
  At at;
  At to;
  int flags = 0;
  int64_t offset = kAtFileOffset;
  uint64_t length = 0;
};

bool is_recording() noexcept;

// A hook calls begin(), makes the program's call, and gives its result to end(). A checkpoint may come at any
// point in between. They are not a guard, since a thread that is cancelled must find nothing to unwind.
void begin(const Change& change) noexcept;
// `result` is negative if the call failed, with the reason in errno. It is the descriptor for an open, and
// the count for a write. True means that the disk was full and the history has made room: begin again.
bool end(long result) noexcept;

// `fd` has just been made, replaced or closed, other than by a Change, or its flags have been set.
void forget_descriptor(int fd) noexcept;
void forget_descriptors(unsigned first, unsigned last) noexcept;
// The offset of `fd` may have been set.
void note_seek(int fd) noexcept;
// The program is starting a child, which will share its descriptors.
void note_child() noexcept;
// Comes first in the child of a fork.
void note_forked() noexcept;
// Changes to `path`, or to any file if that is null, can't be seen from now on.
void note_lost(const char* path, const char* reason) noexcept;

}  // namespace hkc::history
