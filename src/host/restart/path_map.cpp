#include "src/host/restart/path_map.h"

#include <filesystem>

#include "src/base/log.h"

namespace hkc::host::files {
namespace {

// As /proc would name it, less any last slash: the root is empty.
std::string resolved(std::string_view text) {
  std::error_code ignored;
  std::filesystem::path whole = std::filesystem::absolute(text, ignored);
  while (whole.has_relative_path() && (!whole.has_filename() || whole.filename() == "."))
    whole = whole.parent_path();
  // Only the folder: after a move, OLD itself is often a link to NEW.
  const bool goes_up = whole.filename() == "..";
  const std::filesystem::path given = goes_up ? whole : whole.parent_path();
  std::filesystem::path folder = std::filesystem::weakly_canonical(given, ignored);
  if (folder.empty()) folder = given;
  std::string path = goes_up ? folder : folder / whole.filename();
  while (path.ends_with('/')) path.pop_back();
  return path;
}

}  // namespace

Result<PathMap> parse_path_map(std::string_view text) {
  const size_t equals = text.find('=');
  if (equals == 0 || equals == std::string_view::npos || equals + 1 == text.size()) {
    return error("--map takes OLD=NEW, not \"{}\"", printable(text));
  }
  // Folders such as lr=0.1 are common, so "=/" divides the two if it is there.
  const size_t divide = text.find("=/") == std::string_view::npos ? equals : text.find("=/");
  return PathMap{resolved(text.substr(0, divide)), resolved(text.substr(divide + 1))};
}

std::string map_path(std::span<const PathMap> maps, std::string_view path) {
  const PathMap* best = nullptr;
  for (const PathMap& map : maps) {
    const size_t size = map.from.size();
    const bool matches = path.starts_with(map.from) && (path.size() == size || path[size] == '/');
    if (matches && (best == nullptr || size >= best->from.size())) best = &map;
  }
  if (best == nullptr) return std::string(path);
  const std::string mapped = best->to + std::string(path.substr(best->from.size()));
  return mapped.empty() ? "/" : mapped;
}

}  // namespace hkc::host::files
