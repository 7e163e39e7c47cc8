// The part of PendingFile that is ordinary code.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ctime>

#include "src/base/directory.h"
#include "src/base/fault.h"
#include "src/image/stopped/pending_file.h"
#include "src/sys/fd_turns.h"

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

void move_out_of_the_apps_way(Fd& fd) {
  fd.reset(sys::make_high([&] { return fd.release(); }));
}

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

}  // namespace hkc::image
