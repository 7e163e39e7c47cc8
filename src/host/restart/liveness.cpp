#include "src/host/restart/liveness.h"

#include <fcntl.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "src/base/log.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/files/run_lock.h"
#include "src/sys/text.h"

namespace hkc::host::files {
namespace {

Liveness look_at(int fd) {
  struct flock whole{.l_type = F_WRLCK};
  if (fcntl(fd, F_OFD_GETLK, &whole) != 0) return Liveness::unknown;
  return whole.l_type == F_UNLCK ? Liveness::dead : Liveness::alive;
}

// Only one of several restarts at once gets the lock for itself. It then shares it with the app.
Liveness take_lock(int fd) {
  Liveness run = Liveness::dead;
  if (!lock_whole_file(fd, F_WRLCK)) run = errno == EAGAIN || errno == EACCES ? Liveness::alive : look_at(fd);
  lock_whole_file(fd, F_RDLCK);
  return run;
}

using FileId = std::pair<dev_t, ino_t>;

void add_open_for_writing(const std::string& process, std::set<FileId>& files) {
  for (const std::string& fd : names_in(process + "/fd").value_or(std::vector<std::string>{})) {
    const std::string link = process + "/fd/" + fd;
    // The link's own mode tells how the file is open, and spares most files a stat that could hang.
    struct stat status{};
    if (lstat(link.c_str(), &status) == 0 && (status.st_mode & S_IWUSR) != 0 &&
        stat(link.c_str(), &status) == 0)
      files.emplace(status.st_dev, status.st_ino);
  }
}

void add_mapped_for_writing(const std::string& process, std::set<FileId>& files) {
  const std::string maps = read_small_file(process + "/maps");
  for (const std::string_view line : split(maps, "\n")) {
    if (line.find(" rw-s ") == std::string_view::npos) continue;
    // The range, the permissions, the offset, the device's two numbers, and the inode.
    const std::vector<std::string_view> words = split(line, " :");
    if (words.size() > 5)
      files.emplace(makedev(sys::to_number(words[3], 16), sys::to_number(words[4], 16)),
                    sys::to_number(words[5]));
  }
}

}  // namespace

RunClaim claim_run(std::span<const std::string> paths, bool take) {
  RunClaim claim;
  std::vector<struct stat> seen;
  for (const std::string& path : paths) {
    Fd lock(open(path.c_str(), O_RDWR | O_CLOEXEC));
    if (!lock) lock.reset(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    struct stat status{};
    if (!lock || fstat(lock.get(), &status) != 0) continue;
    if (std::ranges::any_of(seen, [&](const struct stat& other) { return same_inode(other, status); }))
      continue;
    seen.push_back(status);
    const Liveness run = take ? take_lock(lock.get()) : look_at(lock.get());
    if (claim.run != Liveness::alive && run != Liveness::unknown) claim.run = run;
    claim.locks.push_back(std::move(lock));
  }
  return claim;
}

Writers::ByInode Writers::scan() const {
  ByInode found;
  const std::string self = read_link("/proc/self");
  for (const std::string& name : names_in("/proc").value_or(std::vector<std::string>{})) {
    const auto pid = static_cast<pid_t>(sys::to_number(name));
    if (pid == 0 || name == self || std::ranges::count(own_, pid) != 0) continue;
    std::set<FileId> files;
    add_open_for_writing("/proc/" + name, files);
    add_mapped_for_writing("/proc/" + name, files);
    for (const FileId& file : files) found.emplace(file, pid);
  }
  return found;
}

std::optional<std::string> Writers::find(const struct stat& file, pid_t except) const {
  if (!by_inode_) by_inode_ = scan();
  for (auto [each, end] = by_inode_->equal_range({file.st_dev, file.st_ino}); each != end; ++each) {
    if (each->second == except) continue;
    const std::string name = read_small_file(fmt::format("/proc/{}/comm", each->second));
    return fmt::format("process {} ({})", each->second, printable(name.substr(0, name.find('\n'))));
  }
  return std::nullopt;
}

}  // namespace hkc::host::files
