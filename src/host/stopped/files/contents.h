// Reading, hashing and copying what files hold.
#pragma once

#include <cstdint>
#include <optional>

#include "src/base/hash.h"
#include "src/host/records/files.h"
#include "src/sys/mapped_vector.h"

namespace hkc::host::files {

// Calls `use` with `path` opened for reading; false, with errno set, if either fails.
//
// Closing any descriptor of a file drops the process's POSIX locks on it, and the app's own descriptor may be
// write-only or direct. So `use` runs in a task that shares our memory, but has its own descriptor table.
bool read_aside(const char* path, bool (*use)(void* context, int fd), void* context);

template <class Use>
bool read_aside(const char* path, Use use) {
  return read_aside(path, [](void* context, int fd) { return (*static_cast<Use*>(context))(fd); }, &use);
}

// Of exactly `size` bytes from `start`. Empty if they can't all be read.
std::optional<Hash> hash_range(int fd, uint64_t start, uint64_t size);

// Appends up to `size` bytes from `position` of `fd`, stopping short at the first that can't be read.
std::optional<Blob> copy_range(int fd, uint64_t position, uint64_t size, sys::MappedVector<char>& blobs);
// Copies all but the holes of `file`. Moves the offset of `fd`.
bool copy_contents(int fd, File& file, sys::MappedVector<char>& blobs);

}  // namespace hkc::host::files
