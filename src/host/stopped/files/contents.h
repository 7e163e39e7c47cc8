// Reading, hashing and copying what files hold.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <optional>
#include <span>

#include "src/base/file.h"
#include "src/base/hash.h"
#include "src/host/records/files.h"
#include "src/sys/mapped_vector.h"

namespace hkc::host::files {

// A named file that the app has mapped shared and writable is copied into the image up to this size.
inline constexpr uint64_t kLargestCopiedMapping = 256 << 20;

// Calls `work` where it may open and close the app's files. False, with errno set, if that can't be arranged.
//
// That is a task with a copy of the descriptor table (src/sys/aside.h), which takes time for each of the
// app's descriptors. So all work on many files belongs in one call, inside which further calls cost nothing.
bool run_aside(void (*work)(void* context), void* context);

template <class Work>
bool run_aside(Work work) {
  return run_aside([](void* context) { (*static_cast<Work*>(context))(); }, &work);
}

// For reading, under run_aside(). It passes no hook. On a failure the result is empty, and errno is set.
Fd open_aside(const char* path);

// Calls `use` aside, with `path` opened for reading; false, with errno set, if either fails.
template <class Use>
bool read_aside(const char* path, const Use& use) {
  bool done = false;
  return run_aside([&] {
           const Fd fd = open_aside(path);
           done = fd && use(fd.get());
         }) &&
         done;
}

// The purposes of entries in the FileHashCache. No mapping starts at such an offset.
inline constexpr Hash kContents{1, 0};
inline constexpr Hash kSyncedOutput{2, 0};
inline constexpr Hash kSyncedUnseenWrites{3, 0};

// A file's times advance in ticks, so two changes within one look alike.
inline constexpr int64_t kTickOfFileTimes = 20'000'000;
// Whether the file's last change was long enough ago that the next will show in its times.
bool has_settled(const struct stat& status);

// Returns how many bytes it could read.
uint64_t read_up_to(int fd, char* into, uint64_t size, uint64_t position);

// Part of the format: a file's hash starts as Hash{}, and is chained over pieces of this size.
inline constexpr uint64_t kHashPiece = 256 << 10;
Hash chain_hash(Hash so_far, std::span<const char> piece);
// Chains the whole pieces of a run of zeros, and returns how many bytes those are.
uint64_t chain_zeros(Hash& so_far, uint64_t zeros);
// Of exactly `size` bytes from `start`. Empty if they can't all be read.
std::optional<Hash> hash_range(int fd, uint64_t start, uint64_t size);

// Appends up to `size` bytes from `position` of `fd`, stopping short at the first that can't be read.
std::optional<Blob> copy_range(int fd, uint64_t position, uint64_t size, sys::MappedVector<char>& blobs);
// Copies all but the holes of `file`. Moves the offset of `fd`.
bool copy_contents(int fd, File& file, sys::MappedVector<char>& blobs);

}  // namespace hkc::host::files
