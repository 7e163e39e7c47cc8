#include "src/host/files/system.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "src/sys/io.h"
#include "src/sys/text.h"

namespace hkc::host::files {

Error failed_to(std::string_view doing) {
  const int code = errno;
  return Error{fmt::format("can't {}", doing), "", code};
}

Error spelled_out(const Error& error) {
  return error.os_error == 0 ? error : with_os_error(error.what, error.os_error).advise(error.advice);
}

std::string path_of_fd(int fd) { return fmt::format("{}/fd/{}", kOwnProc, fd); }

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
  if (sys::for_each_name(path.c_str(), [&](std::string_view name) { names.emplace_back(name); }) != 0)
    return std::nullopt;
  return names;
}

std::optional<std::vector<int>> list_fds() {
  const auto names = names_in(fmt::format("{}/fd", kOwnProc));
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

std::string_view without_deleted(std::string_view path) {
  constexpr std::string_view kMark = " (deleted)";
  return path.ends_with(kMark) ? path.substr(0, path.size() - kMark.size()) : path;
}

std::string boot_id() { return read_small_file("/proc/sys/kernel/random/boot_id"); }

bool same_inode(const struct stat& a, const struct stat& b) {
  return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

bool names_inode(const std::string& path, const struct stat& status) {
  struct stat named{};
  return lstat(path.c_str(), &named) == 0 && same_inode(named, status);
}

int poll_now(int fd) {
  pollfd request{fd, POLLIN | POLLRDHUP, 0};
  syscall(SYS_poll, &request, 1, 0);  // libc's poll may be hkc's own hook.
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

long must(long result, std::string_view doing) {
  if (result < 0) fail(os_error("can't {}", doing));
  return result;
}

Fd must_open(int fd, std::string_view doing) { return Fd(static_cast<int>(must(fd, doing))); }

Fd duplicate(int fd) { return must_open(fcntl(fd, F_DUPFD_CLOEXEC, 0), "copy a descriptor"); }

}  // namespace hkc::host::files
