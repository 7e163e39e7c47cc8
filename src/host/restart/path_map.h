#pragma once

#include <span>
#include <string>
#include <string_view>

#include "src/base/error.h"

namespace hkc::host::files {

// --map OLD=NEW: the file or folder OLD is now at NEW.
struct PathMap {
  std::string from;
  std::string to;
};

Result<PathMap> parse_path_map(std::string_view text);
// By the longest OLD that matches whole components.
std::string map_path(std::span<const PathMap> maps, std::string_view path);

}  // namespace hkc::host::files
