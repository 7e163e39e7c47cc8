#include "src/host/restart/liveness.h"

#include <fcntl.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>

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

bool has_open_for_writing(const std::string& process, const struct stat& file) {
  const auto fds = names_in(process + "/fd");
  return fds && std::ranges::any_of(*fds, [&](const std::string& fd) {
           const std::string link = process + "/fd/" + fd;
           // The link's own mode tells how the file is open, and spares most files a stat that could hang.
           struct stat status{};
           return lstat(link.c_str(), &status) == 0 && (status.st_mode & S_IWUSR) != 0 &&
                  stat(link.c_str(), &status) == 0 && same_inode(status, file);
         });
}

bool has_mapped_for_writing(const std::string& process, const struct stat& file) {
  const std::string maps = read_small_file(process + "/maps");
  const std::string id =
      fmt::format(" {:02x}:{:02x} {} ", major(file.st_dev), minor(file.st_dev), file.st_ino);
  return std::ranges::any_of(split(maps, "\n"), [&](std::string_view line) {
    return line.find(id) != std::string_view::npos && line.find(" rw-s ") != std::string_view::npos;
  });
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

std::optional<std::string> find_writer(const struct stat& file, pid_t except) {
  const std::string self = read_link("/proc/self");
  for (const std::string& pid : names_in("/proc").value_or(std::vector<std::string>{})) {
    const std::string process = "/proc/" + pid;
    if (sys::to_number(pid) == 0 || pid == self || pid == std::to_string(except)) continue;
    if (!has_open_for_writing(process, file) && !has_mapped_for_writing(process, file)) continue;
    const std::string name = read_small_file(process + "/comm");
    return fmt::format("process {} ({})", pid, printable(name.substr(0, name.find('\n'))));
  }
  return std::nullopt;
}

}  // namespace hkc::host::files
