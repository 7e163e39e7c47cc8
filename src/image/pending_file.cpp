#include "src/image/pending_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <charconv>
#include <cstdio>
#include <ctime>

#include "src/base/directory.h"
#include "src/base/fault.h"
#include "src/sys/high_fd.h"

namespace hkc::image {
namespace {

constexpr std::string_view kHiddenPrefix = ".hkc-partial-";
constexpr time_t kAbandonedAfterSeconds = 24 * 3600;

// A writer holds a lock on its file. Where there are no locks, only age can tell.
void remove_if_abandoned(const std::string& path) {
  const Result<Fd> file = open_file(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK);
  struct stat status{};
  if (!file || fstat(file->get(), &status) != 0 || status.st_uid != geteuid()) return;
  const bool unlocked = flock(file->get(), LOCK_EX | LOCK_NB) == 0;
  if (unlocked || (errno != EWOULDBLOCK && time(nullptr) - status.st_mtime > kAbandonedAfterSeconds)) {
    unlink(path.c_str());
  }
}

void remove_abandoned(const std::string& folder) {
  const Result<std::vector<std::string>> names = list_directory(folder);
  if (!names) return;
  for (const std::string& name : *names) {
    if (name.starts_with(kHiddenPrefix)) remove_if_abandoned(folder + "/" + name);
  }
}

void move_out_of_the_apps_way(Fd& fd) { fd.reset(sys::move_high(fd.release())); }

}  // namespace

Status PendingFile::open(const std::string& folder) {
  Result<Fd> opened = open_file(folder, O_RDONLY | O_DIRECTORY);
  if (!opened) return opened.error();
  folder_ = std::move(*opened);
  move_out_of_the_apps_way(folder_);
  if (!fault_at("image.tmpfile"))
    file_.reset(openat(folder_.get(), ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600));
  if (!file_) {
    if (const Status hidden = open_hidden(folder); !hidden) return hidden;
  }
  move_out_of_the_apps_way(file_);
  // Whatever the umask is. Some file systems have no modes.
  fchmod(file_.get(), 0600);
  return {};
}

Status PendingFile::open_hidden(const std::string& folder) {
  remove_abandoned(folder);
  while (true) {
    uint64_t random = 0;
    if (getrandom(&random, sizeof(random), 0) < 0) return os_error("can't get random bytes");
    const std::string name = fmt::format("{}{:016x}", kHiddenPrefix, random);
    file_.reset(openat(folder_.get(), name.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600));
    if (!file_) return os_error("can't create a file in {}", folder);
    flock(file_.get(), LOCK_EX);
    // Another writer may have removed it just before the lock.
    if (faccessat(folder_.get(), name.c_str(), F_OK, 0) != 0 && errno == ENOENT) continue;
    name.copy(hidden_name_.data(), name.size());
    return {};
  }
}

int PendingFile::link_as(const char* name) noexcept {
  const int folder = folder_.get();
  if (hidden_name_[0] == 0) {
    std::array<char, 48> path{"/proc/thread-self/fd/"};
    std::to_chars(path.data() + std::string_view(path.data()).size(), path.end(), file_.get());
    return linkat(AT_FDCWD, path.data(), folder, name, AT_SYMLINK_FOLLOW) == 0 ? 0 : errno;
  }
  if (renameat2(folder, hidden_name_.data(), folder, name, RENAME_NOREPLACE) == 0) return 0;
  // NFS has no such rename, but a link never replaces a file either.
  if (errno == EEXIST || linkat(folder, hidden_name_.data(), folder, name, 0) != 0) return errno;
  discard();
  return 0;
}

int PendingFile::publish(const char* name) noexcept {
  if (const int failure = link_as(name)) return failure;
  // EINVAL: this file system does not sync folders.
  return fsync(folder_.get()) == 0 || errno == EINVAL ? 0 : errno;
}

void PendingFile::discard() noexcept {
  if (hidden_name_[0] != 0) unlinkat(folder_.get(), hidden_name_.data(), 0);
}

}  // namespace hkc::image
