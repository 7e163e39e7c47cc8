#include "src/host/stopped/inotify/watched_paths.h"

#include <algorithm>
#include <array>
#include <climits>

#include "src/host/stopped/common/lasting_memory.h"

namespace hkc::host {
namespace {

struct WatchedPaths {
  std::atomic<size_t> size;
  std::array<std::atomic<uint32_t>, 1 << 18> hashes;
  std::array<char, 15 << 20> text;

  // A path whose place another has taken is only kept twice.
  bool is_new(std::string_view folder, std::string_view name) {
    const uint64_t hash = std::hash<std::string_view>()(folder) * 31 + std::hash<std::string_view>()(name);
    const auto check = static_cast<uint32_t>(hash >> 32) | 1;
    return hashes[hash % hashes.size()].exchange(check) != check;
  }
};
constinit LastingMemory<WatchedPaths> watched;

void note_path_in(std::string_view folder, std::string_view name) {
  WatchedPaths* paths = watched.make();
  if (paths == nullptr || !paths->is_new(folder, name)) return;
  const size_t size = folder.size() + name.size() + 1;
  const size_t at = paths->size.fetch_add(size);
  if (at + size <= paths->text.size())
    std::ranges::copy(name, std::ranges::copy(folder, &paths->text[at]).out);
}

// Apart, since the buffer is large for a small stack.
[[gnu::noinline]] void note_relative_path(std::string_view name) {
  std::array<char, PATH_MAX> folder;
  const long size = sys::call(SYS_getcwd, folder.data(), folder.size());
  if (size <= 0) return;
  folder[size - 1] = '/';
  note_path_in({folder.data(), static_cast<size_t>(size)}, name);
}

}  // namespace

void note_watched_path(const char* path) {
  path[0] == '/' ? note_path_in("", path) : note_relative_path(path);
}

std::string_view watched_paths() {
  const WatchedPaths* paths = watched.get();
  return paths == nullptr
             ? ""
             : std::string_view(paths->text.data(), std::min(paths->size.load(), paths->text.size()));
}

}  // namespace hkc::host
