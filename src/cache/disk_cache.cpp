#include "src/cache/disk_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <tuple>
#include <vector>

#include "src/base/directory.h"
#include "src/base/file.h"
#include "src/base/size_limit.h"
#include "src/sys/fd_turns.h"

namespace hkc::cache {
namespace {

constexpr size_t kSealSize = 32;
// A process counts the entries before its first write, and then this often while it writes a cacheful.
constexpr size_t kChecksPerFill = 16;

// Ties the content to its name, so that a file that is cut short, altered or renamed is told apart.
std::string seal(const std::string& name, std::string_view content) {
  return hash_bytes(name + hash_bytes(content).hex()).hex();
}

void make_folders(const std::string& path) {
  for (size_t slash = path.find('/', 1); slash != std::string::npos; slash = path.find('/', slash + 1)) {
    mkdir(path.substr(0, slash).c_str(), 0700);
  }
}

std::optional<std::string> read_entry(const std::string& folder, const std::string& name) {
  const Result<Fd> file = open_file(folder + "/" + name, O_RDONLY | O_NONBLOCK);
  struct stat status{};
  if (!file || fstat(file->get(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) return std::nullopt;
  const Result<std::string> bytes = read_within(file->get(), name, {16 << 20, "an entry of the cache"});
  if (!bytes || bytes->size() < kSealSize) return std::nullopt;
  std::string content = bytes->substr(kSealSize);
  if (!bytes->starts_with(seal(name, content))) return std::nullopt;
  return content;
}

bool is_named_by_a_hash(const std::string& name) {
  return name.size() == kSealSize && name.find_first_not_of("0123456789abcdef") == std::string::npos;
}

void sort_by_last_use(const std::string& folder, std::vector<std::string>& names) {
  std::vector<std::tuple<time_t, long, std::string>> dated;
  for (std::string& name : std::exchange(names, {})) {
    struct stat status{};
    if (lstat(fmt::format("{}/{}", folder, name).c_str(), &status) == 0)
      dated.emplace_back(status.st_mtim.tv_sec, status.st_mtim.tv_nsec, std::move(name));
  }
  std::ranges::sort(dated);
  for (auto& [seconds, nanoseconds, name] : dated) names.push_back(std::move(name));
}

}  // namespace

std::optional<std::string> DiskCache::find(Hash key) const {
  if (folder_.empty()) return std::nullopt;
  std::optional<std::string> content = read_entry(folder_, key.hex());
  // Its modification time stands for its last use, since many file systems keep no access times.
  if (content) utimensat(AT_FDCWD, (folder_ + "/" + key.hex()).c_str(), nullptr, 0);
  return content;
}

// Leaves a quarter of the room free. The folder may hold the user's own files, so only what has a seal goes.
void DiskCache::evict() const {
  Result<std::vector<std::string>> names = list_directory(folder_);
  if (!names) return;
  std::erase_if(*names, [](const std::string& name) { return !is_named_by_a_hash(name); });
  const size_t target = most_entries_ - most_entries_ / 4;
  if (names->size() < most_entries_ - most_entries_ / kChecksPerFill) return;
  sort_by_last_use(folder_, *names);
  size_t left = names->size();
  for (const std::string& name : *names) {
    if (left <= target) return;
    const std::string path = folder_ + "/" + name;
    if (read_entry(folder_, name)) unlink(path.c_str());
    if (access(path.c_str(), F_OK) != 0) --left;  // Another process may have been first.
  }
}

Status DiskCache::keep(Hash key, std::string_view content) const {
  if (folder_.empty()) return {};
  static std::atomic<size_t> writes{0};
  if (writes++ % std::max<size_t>(most_entries_ / kChecksPerFill, 1) == 0) evict();
  const std::string path = folder_ + "/" + key.hex();
  std::string temporary = path + ".XXXXXX";
  make_folders(temporary);
  const auto create = [&] { return mkostemp(temporary.data(), O_CLOEXEC); };
  // On a thread of the app, the hook on mkostemp would wait for the very turn that make_high() has taken.
  const Fd file(sys::on_own_thread ? sys::make_high(create) : create());
  if (!file) return os_error("can't create a file in {}", folder_);
  Status kept = write_all(file.get(), seal(key.hex(), content).append(content));
  if (kept && rename(temporary.c_str(), path.c_str()) != 0) kept = os_error("can't rename {}", temporary);
  if (!kept) unlink(temporary.c_str());
  return kept;
}

}  // namespace hkc::cache
