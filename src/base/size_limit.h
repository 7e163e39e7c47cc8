// Reading a whole file that may be the wrong one: far too large, or endless like /dev/zero.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "src/base/error.h"

namespace hkc {

// docs/reference/commands.md lists them all.
struct SizeLimit {
  uint64_t bytes;
  std::string_view kind;  // Such as "a site file".
};

Error too_large(const std::string& path, const SizeLimit& limit);

// A regular file that is too large is refused before any of it is read.
Result<std::string> read_within(int fd, const std::string& path, const SizeLimit& limit);
Result<std::string> read_within(const std::string& path, const SizeLimit& limit);

}  // namespace hkc
