#pragma once

#include <cstdint>

#include "src/history/recorder/lookup/at.h"

namespace hkc::history {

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
  // The result of an open that a child makes.
  static constexpr long kNoOwnDescriptor = INT32_MAX;

  Kind kind = Kind::write;
  int fd = -1;
  At at;
  At to;
  int flags = 0;
  int64_t offset = kAtFileOffset;
  uint64_t length = 0;
  // For `attributes`. The new modification time is 0 if it is the present one, or stays.
  bool sets_times = false;
  int64_t new_time_ns = 0;
  uint64_t address = 0;  // For `map`, if the mapping is there already.
};

}  // namespace hkc::history
