// Files that the app has mapped privately. Small ones travel in the image. Large ones stay out, and a restart
// checks that they are still the same.
#pragma once

#include <sys/stat.h>

#include <array>
#include <climits>
#include <optional>

#include "src/base/hash.h"
#include "src/host/stopped/common/mappings.h"

namespace hkc::host {

using PathBuffer = std::array<char, PATH_MAX>;
PathBuffer path_of(const Mapping& mapping);
PathBuffer program_path();

bool file_travels(const Mapping& mapping, std::string_view program);
// 0 if the file no longer has that name.
int64_t modified_ns(const Mapping& mapping);

// Changes whenever the file does, so an equal one saves reading the file. Means nothing on another machine's
// disk.
Hash identity_of(const struct stat& status);

// Of the bytes that a mapping shows. Nothing on an error.
std::optional<Hash> hash_file_range(int fd, uint64_t offset, uint64_t size);

}  // namespace hkc::host
