#include "hijack/libc/ids/hidden_descriptors.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <climits>
#include <string_view>

#include "src/history/recorder/epochs.h"
#include "src/host/stopped/descriptors/own_fd.h"
#include "src/sys/high_fd.h"
#include "src/sys/syscall.h"
#include "src/sys/text.h"

namespace hkc::hijack {
namespace {

bool is_hkcs(int fd) {
  if (!sys::was_given_out(fd)) return false;
  const int before = errno;
  const bool is_own =
      host::files::is_own_fd(fd) || history::owns_descriptor(fd) || sys::is_passing_or_closed(fd);
  errno = before;
  return is_own;
}

// False if `path` is in another process's folder, where the number `fd` stands for another file.
bool is_same_file_or_gone(int folder, const char* path, int fd) {
  struct stat own{};
  struct stat listed{};
  const bool is_open = sys::call(SYS_fstat, fd, &own) == 0;
  if (const long result = sys::call(SYS_newfstatat, folder, path, &listed, 0)) return result == -ENOENT;
  return is_open && listed.st_dev == own.st_dev && listed.st_ino == own.st_ino;
}

// All that another process of the job has open for hkc, unless it is the root, lies in .UUID.history.
bool leads_into_history(int folder, const char* path) {
  char room[PATH_MAX];
  const long size = sys::call(SYS_readlinkat, folder, path, &room[0], sizeof room);
  const std::string_view target(room, size > 0 ? size : 0);
  constexpr size_t kUuidLength = 36;
  const size_t end = target.rfind(".history");
  const size_t start = end == std::string_view::npos ? end : target.rfind("/.", end - 1);
  return start != std::string_view::npos && end - start >= kUuidLength + 2 &&
         target.find('/', start + 1) > end;
}

// Linux gives the links of descriptors the size 64, whatever they lead to, and no rights for others.
bool is_other_kind_of_link(int folder, const char* path) {
  struct stat link{};
  return sys::call(SYS_newfstatat, folder, path, &link, AT_SYMLINK_NOFOLLOW) == 0 &&
         (link.st_size != 64 || (link.st_mode & S_IRWXO) != 0);
}

}  // namespace

bool is_hidden_descriptor(const dirent64& entry, int folder, const char* path) {
  if (entry.d_type != DT_LNK) return false;
  const std::string_view name = entry.d_name;
  if (name.find_first_not_of("0123456789") != std::string_view::npos || is_other_kind_of_link(folder, path))
    return false;
  const auto fd = static_cast<int>(sys::to_number(name));
  return (is_hkcs(fd) && is_same_file_or_gone(folder, path, fd)) || leads_into_history(folder, path);
}

}  // namespace hkc::hijack
