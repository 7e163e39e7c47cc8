#include "src/cuda/variants/disk_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "src/base/file.h"
#include "src/sys/fd_turns.h"

namespace hkc::cuda {
namespace {

constexpr size_t kSealSize = 32;

// Ties the content to its name, so that a file that is cut short, altered or renamed is told apart.
std::string seal(Hash key, std::string_view content) {
  return hash_bytes(key.hex() + hash_bytes(content).hex()).hex();
}

void make_folders(const std::string& path) {
  for (size_t slash = path.find('/', 1); slash != std::string::npos; slash = path.find('/', slash + 1)) {
    mkdir(path.substr(0, slash).c_str(), 0700);
  }
}

}  // namespace

std::optional<std::string> DiskCache::find(Hash key) const {
  if (folder_.empty()) return std::nullopt;
  const Result<Fd> file = open_file(path(key), O_RDONLY | O_NONBLOCK);
  struct stat status{};
  if (!file || fstat(file->get(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) return std::nullopt;
  const Result<std::string> bytes = read_all(file->get());
  if (!bytes || bytes->size() < kSealSize) return std::nullopt;
  std::string content = bytes->substr(kSealSize);
  if (!bytes->starts_with(seal(key, content))) return std::nullopt;
  return content;
}

Status DiskCache::keep(Hash key, std::string_view content) const {
  if (folder_.empty()) return {};
  std::string temporary = path(key) + ".XXXXXX";
  make_folders(temporary);
  const Fd file(sys::make_high([&] { return mkostemp(temporary.data(), O_CLOEXEC); }));
  if (!file) return os_error("can't create a file in {}", folder_);
  Status kept = write_all(file.get(), seal(key, content).append(content));
  if (kept && rename(temporary.c_str(), path(key).c_str()) != 0)
    kept = os_error("can't rename {}", temporary);
  if (!kept) unlink(temporary.c_str());
  return kept;
}

}  // namespace hkc::cuda
