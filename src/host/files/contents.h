// Reading, hashing and copying what files hold. All but write_runs() are safe while threads are stopped.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "src/base/error.h"
#include "src/base/hash.h"
#include "src/host/files/records.h"
#include "src/sys/mapped_vector.h"

namespace hkc::host::files {

// Calls `use` with `path` opened for reading; false, with errno set, if either fails.
//
// Closing any descriptor of a file drops the process's POSIX locks on it, and the app's own descriptor may be
// write-only or direct. So `use` runs in a task that shares our memory, but has its own descriptor table.
bool read_aside(const char* path, const std::function<bool(int fd)>& use);
inline bool read_aside(const std::string& path, const std::function<bool(int fd)>& use) {
  return read_aside(path.c_str(), use);
}

// Of exactly `size` bytes from `start`. Empty if they can't all be read.
std::optional<Hash> hash_range(int fd, uint64_t start, uint64_t size);

// Appends up to `size` bytes from `position` of `fd`, stopping short at the first that can't be read.
std::optional<Blob> copy_range(int fd, uint64_t position, uint64_t size, sys::MappedVector<char>& blobs);
// Copies all but the holes of `file`. Moves the offset of `fd`.
bool copy_contents(int fd, File& file, sys::MappedVector<char>& blobs);

// Makes `fd` hold just what copy_contents() found. Fails by fail().
void write_runs(int fd, const File& file, const DecodedRecords& image);

}  // namespace hkc::host::files
