#include "src/history/recorder/lookup/resolved_path.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <span>

#include "src/base/hash.h"
#include "src/history/format/layout.h"
#include "src/history/recorder/lookup/opening.h"
#include "src/sys/text.h"
#include "src/sys/time.h"

namespace hkc::history {
namespace {

// Whether `at`, which ends in a slash, spells out `path`, perhaps from the working directory.
bool spells(At at, std::string_view path, std::span<char> room) {
  std::string_view given = at.path;
  given.remove_suffix(1);
  if (given == path) return true;
  if (given.starts_with("./")) given.remove_prefix(2);
  if (at.folder != AT_FDCWD || !path.ends_with(given)) return false;
  path.remove_suffix(given.size());
  const long size = sys::call(SYS_getcwd, room.data(), room.size());
  return size > 0 && path.ends_with('/') && path.substr(0, path.size() - 1) == room.data();
}

bool is_same_folder(At at, const char* path) {
  struct stat first = {};
  struct stat second = {};
  return sys::call(SYS_newfstatat, at.folder, at.path, &first, 0) == 0 &&
         sys::call(SYS_lstat, path, &second) == 0 && first.st_ino == second.st_ino &&
         first.st_dev == second.st_dev;
}

}  // namespace

int ResolvedPath::of_descriptor(int fd) {
  const sys::FixedText<48> link("/proc/thread-self/fd/{}", fd);
  const long size = sys::call(SYS_readlink, link.c_str(), text_.data(), text_.size());
  // Without /proc the file is still there, which ENOENT would deny.
  if (size < 0) return size == -ENOENT ? ENOSYS : -size;
  if (static_cast<size_t>(size) == text_.size()) return ENAMETOOLONG;
  size_ = size;
  text_[size_] = 0;
  return 0;
}

int ResolvedPath::of_target(At at) {
  // Unlike others, an O_PATH descriptor can be closed without dropping the program's locks.
  const auto open_and_ask = [&] {
    const OpenedAt target(at.folder, at.path, O_PATH);
    return target.error() != 0 ? target.error() : of_descriptor(target.get());
  };
  return with_free_descriptors(open_and_ask, at.folder);
}

// The last folder's path must still lead to the same folder. It could do so through a symbolic link that
// another process has put in the place of one of its parents, so it is trusted only for a moment.
int ResolvedPath::of_subfolder(At at) {
  const int64_t now = sys::time_of_day();
  const char* last = last_folder_.text.data();
  if (last_folder_.size != 0 && std::abs(now - last_folder_.found_at) < 2 * sys::kMillisecond &&
      (spells(at, last, working_folder_) || is_same_folder(at, last))) {
    size_ = last_folder_.size;
    std::copy_n(last, size_ + 1, text_.data());
    return 0;
  }
  if (const int error = of_target(at)) return error;
  std::copy_n(text_.data(), size_ + 1, last_folder_.text.data());
  last_folder_.size = size_;
  last_folder_.found_at = now;
  return 0;
}

int ResolvedPath::of_folder(int folder, std::string_view path) {
  if (path.size() >= text_.size()) return ENAMETOOLONG;
  if (!path.empty()) {
    text_[path.copy(text_.data(), path.size())] = 0;
    return of_subfolder({folder, text_.data()});
  }
  if (folder != AT_FDCWD) return of_descriptor(folder);
  const long size = sys::call(SYS_getcwd, text_.data(), text_.size());
  if (size < 0) return -size;
  size_ = size - 1;
  return 0;
}

int ResolvedPath::of_name(At at) {
  std::string_view path = at.path;
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  const std::string_view name = path.substr(path.rfind('/') + 1);
  if (name.empty() || name == "." || name == "..") return of_target(at);
  const int error = of_folder(at.folder, path.substr(0, path.size() - name.size()));
  return error != 0 ? error : append(name);
}

int ResolvedPath::of_new_file(At at) {
  constexpr int kMostLinks = 40;
  int error = of_name(at);
  for (int count = 0; error == 0 && count < kMostLinks; ++count) {
    // A relative link is read to just behind its folder's path.
    const size_t folder_size = view().copy(link_.data(), view().rfind('/') + 1);
    char* target = link_.data() + folder_size;
    const long size = sys::call(SYS_readlink, c_str(), target, PATH_MAX - 1);
    if (size < 0) return 0;
    target[size] = 0;
    error = of_name({AT_FDCWD, target[0] == '/' ? target : link_.data()});
  }
  return error != 0 ? error : ELOOP;
}

int ResolvedPath::assign(std::string_view folder, std::string_view name) {
  size_ = folder.copy(text_.data(), text_.size() - 1);
  return append(name);
}

int ResolvedPath::append(std::string_view name) {
  if (size_ + 1 + name.size() >= text_.size()) return ENAMETOOLONG;
  if (view() != "/") text_[size_++] = '/';
  size_ += name.copy(text_.data() + size_, name.size());
  text_[size_] = 0;
  return 0;
}

uint64_t ResolvedPath::hash() const { return hash_bytes(view()).low | 1; }

}  // namespace hkc::history
