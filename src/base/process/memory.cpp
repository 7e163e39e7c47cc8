#include "src/base/process/memory.h"

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "src/base/file.h"

namespace hkc {
namespace {

struct CgroupLayout {
  const char* controller;  // As /proc/self/cgroup has it, just before the path.
  const char* mount;
  const char* limit;
  const char* usage;
  const char* cache[2];
};

constexpr CgroupLayout kLayouts[] = {
    {"\n0::", "/sys/fs/cgroup", "/memory.max", "/memory.current", {"\nactive_file ", "\ninactive_file "}},
    {":memory:",
     "/sys/fs/cgroup/memory",
     "/memory.limit_in_bytes",
     "/memory.usage_in_bytes",
     {"\ntotal_active_file ", "\ntotal_inactive_file "}},
};

// With a line break in front, so that every line follows one. Missing files are empty.
std::string lines_of(const std::string& path) {
  const auto text = read_file(path);
  return "\n" + (text ? *text : "");
}

std::optional<uint64_t> number_after(const std::string& text, std::string_view key = "\n") {
  const size_t at = text.find(key);
  if (at == std::string::npos) return {};
  const char* begin = text.c_str() + at + key.size();
  char* end = nullptr;
  const uint64_t value = std::strtoull(begin, &end, 10);
  if (end == begin) return {};
  return value;
}

uint64_t room_in(const std::string& folder, const CgroupLayout& layout) {
  const auto limit = number_after(lines_of(folder + layout.limit));
  if (!limit) return UINT64_MAX;
  uint64_t used = number_after(lines_of(folder + layout.usage)).value_or(0);
  const std::string stat = lines_of(folder + "/memory.stat");
  for (const char* key : layout.cache) used -= std::min(used, number_after(stat, key).value_or(0));
  return *limit - std::min(*limit, used);
}

uint64_t room_in_cgroups(const std::string& root, const std::string& membership, const CgroupLayout& layout) {
  const size_t at = membership.find(layout.controller);
  if (at == std::string::npos) return UINT64_MAX;
  const size_t begin = at + std::string_view(layout.controller).size();
  std::string path = membership.substr(begin, membership.find('\n', begin) - begin);
  uint64_t room = UINT64_MAX;
  for (;; path.resize(path.rfind('/'))) {
    room = std::min(room, room_in(root + layout.mount + path, layout));
    if (!path.starts_with('/')) return room;
  }
}

}  // namespace

uint64_t available_memory(const std::string& root) {
  const auto kib = number_after(lines_of(root + "/proc/meminfo"), "\nMemAvailable:");
  uint64_t room = kib ? *kib * 1024 : UINT64_MAX;
  const std::string membership = lines_of(root + "/proc/thread-self/cgroup");
  for (const CgroupLayout& layout : kLayouts)
    room = std::min(room, room_in_cgroups(root, membership, layout));
  return room;
}

}  // namespace hkc
