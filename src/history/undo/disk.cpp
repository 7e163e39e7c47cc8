#include "src/history/undo/disk.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>
#include <cstdio>

#include "src/base/log.h"
#include "src/history/format/copy.h"
#include "src/history/undo/paths.h"
#include "src/history/undo/tree.h"
#include "src/sys/time.h"

namespace hkc::history {

void require(long result, std::string_view doing, const std::string& path) {
  if (result < 0) fail(os_error("can't {} {}", doing, printable(path)));
}

bool exists(const std::string& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0;
}

FileState state_at(const std::string& path) {
  struct stat status{};
  require(lstat(path.c_str(), &status), "find", path);
  return file_state(status);
}

void move_name(const std::string& from, const std::string& to) {
  int result = renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE);
  // NFS and Lustre take no flags.
  if (result != 0 && (errno == EINVAL || errno == ENOSYS)) {
    const bool is_taken = exists(to);
    errno = EEXIST;
    if (!is_taken) result = std::rename(from.c_str(), to.c_str());
  }
  require(result, fmt::format("move {} to", printable(from)), to);
}

void make_name(const std::string& path, uint32_t mode, const std::string& target) {
  require(S_ISDIR(mode)   ? mkdir(path.c_str(), S_IRWXU)
          : S_ISLNK(mode) ? symlink(target.c_str(), path.c_str())
                          : mknod(path.c_str(), mode, 0),
          "make", path);
}

std::string read_target(const std::string& link) {
  std::string target(PATH_MAX, '\0');
  target.resize(std::max<ssize_t>(readlink(link.c_str(), target.data(), target.size()), 0));
  return target;
}

Fd copy_file(const std::string& from, const std::string& to) {
  const Fd source = open_file(from, O_RDONLY | O_NOFOLLOW | O_NONBLOCK).value();
  Fd copy = open_file(to, O_RDWR | O_CREAT | O_EXCL).value();
  if (const int code = copy_range(source.get(), copy.get(), 0, state_at(from).size)) {
    unlink(to.c_str());
    fail(with_os_error(fmt::format("can't copy {} to {}", printable(from), printable(to)), code));
  }
  return copy;
}

void set_time(const std::string& path, int64_t modified_ns) {
  const std::array times{timespec{0, UTIME_OMIT}, sys::to_timespec(modified_ns)};
  utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
}

void set_attributes(const std::string& path, const FileState& state) {
  if (!S_ISLNK(state.mode)) chmod(path.c_str(), state.mode & ALLPERMS);
  set_time(path, state.modified_ns);
}

Fd open_exclusively(const std::string& path) {
  Fd file = open_file(path, O_RDWR | O_NOFOLLOW).value();
  // The signal that tells of a waiting process must be one that does nothing.
  if (fcntl(file.get(), F_SETSIG, SIGCHLD) == 0) fcntl(file.get(), F_SETLEASE, F_WRLCK);
  return file;
}

void Unsynced::add_name(const std::string& path) { paths_.insert(parent_of(path)); }

void Unsynced::sync() {
  // Once all are on their way, they share the file system's commits.
  for (const bool waits : {false, true}) {
    for (const std::string& path : paths_) {
      const Fd file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
      if (!file) continue;
      if (!waits) sync_file_range(file.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
      if (waits && fsync(file.get()) != 0 && errno != EINVAL) require(-1, "sync", path);
    }
  }
  paths_.clear();
}

}  // namespace hkc::history
