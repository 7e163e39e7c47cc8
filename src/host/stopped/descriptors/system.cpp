#include "src/host/stopped/descriptors/system.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "src/sys/io.h"
#include "src/sys/syscall.h"
#include "src/sys/text.h"
#include "src/sys/time.h"

namespace hkc::host::files {

Error failed_to(std::string_view doing) {
  const int code = errno;
  return Error{compose("can't {}", doing), "", code};
}

std::string path_of_fd(int fd) { return compose("{}/fd/{}", kOwnProc, fd); }

std::string read_link(const std::string& path) {
  std::array<char, PATH_MAX> target;
  const ssize_t size = readlink(path.c_str(), target.data(), target.size());
  return size < 0 ? std::string() : std::string(target.data(), size);
}

std::string read_small_file(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, 4096> piece;
  for (ssize_t got = 0; file && (got = read(file.get(), piece.data(), piece.size())) > 0;) {
    text.append(piece.data(), got);
  }
  return text;
}

std::optional<std::vector<std::string>> names_in(const std::string& path) {
  std::vector<std::string> names;
  const long result =
      sys::for_each_name(path.c_str(), [&](std::string_view name) { names.emplace_back(name); });
  if (result != 0) {
    errno = -result;
    return std::nullopt;
  }
  return names;
}

std::optional<std::vector<int>> list_fds() {
  const auto names = names_in(compose("{}/fd", kOwnProc));
  if (!names) return std::nullopt;
  std::vector<int> fds;
  for (const std::string& name : *names) {
    // One of them was the listing's own.
    if (const int fd = static_cast<int>(sys::to_number(name)); fcntl(fd, F_GETFD) >= 0) fds.push_back(fd);
  }
  return fds;
}

std::string parent_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  return slash == std::string_view::npos ? "." : std::string(path.substr(0, std::max<size_t>(slash, 1)));
}

std::string_view name_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool lies_in(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/');
}

std::string_view without_deleted(std::string_view path) {
  constexpr std::string_view kMark = " (deleted)";
  return path.ends_with(kMark) ? path.substr(0, path.size() - kMark.size()) : path;
}

std::string boot_id() { return read_small_file("/proc/sys/kernel/random/boot_id"); }

int64_t born_ns(const std::string& path) {
  struct statx status{};
  if (sys::call(SYS_statx, AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, STATX_BTIME, &status) != 0 ||
      (status.stx_mask & STATX_BTIME) == 0)
    return 0;
  return sys::to_nanoseconds({status.stx_btime.tv_sec, status.stx_btime.tv_nsec});
}

bool same_inode(const struct stat& a, const struct stat& b) {
  return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

bool names_inode(const std::string& path, const struct stat& status) {
  struct stat named{};
  return lstat(path.c_str(), &named) == 0 && same_inode(named, status);
}

int poll_now(int fd) {
  pollfd request{fd, POLLIN | POLLRDHUP, 0};
  sys::call(SYS_poll, &request, 1, 0);
  return request.revents;
}

int unread_bytes(int fd) {
  int size = 0;
  ioctl(fd, FIONREAD, &size);
  return size;
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  for (size_t at = 0; (at = text.find_first_not_of(separators, at)) != std::string_view::npos;) {
    parts.push_back(text.substr(at, text.find_first_of(separators, at) - at));
    at += parts.back().size();
  }
  return parts;
}

}  // namespace hkc::host::files
