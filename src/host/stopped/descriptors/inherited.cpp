#include "src/host/stopped/descriptors/inherited.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "src/base/log.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/sys/steps/names.h"
#include "src/sys/syscall.h"
#include "src/sys/text.h"

namespace hkc::host::files {
namespace {

// Shells hand out numbers below this.
constexpr int kWatched = 256;

struct Inherited {
  bool open = false;
  bool launcher_channel = false;
  dev_t device = 0;
  ino_t inode = 0;
};

constinit std::array<Inherited, kWatched> inherited;

// Marks the number that `text` starts with.
void mark_channel(std::string_view text) {
  const uint64_t fd = sys::to_number(text);
  if (fd > STDERR_FILENO && fd < kWatched) inherited[fd].launcher_channel = true;
}

void mark_launcher_channels() {
  if (const char* fd = std::getenv("PMI_FD")) mark_channel(fd);
  const char* flags = std::getenv("MAKEFLAGS");
  if (flags == nullptr) return;
  for (const std::string_view option : {"--jobserver-auth=", "--jobserver-fds="}) {
    const size_t at = std::string_view(flags).rfind(option);
    if (at == std::string_view::npos) continue;
    // Two numbers, with a comma between them.
    const std::string_view ends = flags + at + option.size();
    mark_channel(ends);
    if (const size_t comma = ends.find_first_not_of("-0123456789"); comma < ends.size() && ends[comma] == ',')
      mark_channel(ends.substr(comma + 1));
  }
}

}  // namespace

void note_inherited() noexcept {
  // One poll finds the open ones, where an fstat each would slow every process's start.
  std::array<pollfd, kWatched> fds{};
  for (int fd = 0; fd < kWatched; ++fd) fds[fd].fd = fd;
  sys::call(SYS_poll, fds.data(), fds.size(), 0);
  inherited = {};
  for (const pollfd& polled : fds) {
    if ((polled.revents & POLLNVAL) == 0) inherit_as(polled.fd, polled.fd);
  }
  mark_launcher_channels();
}

void forget_inherited() noexcept {
  for (Inherited& entry : inherited) entry.open = false;
}

void inherit_as(int number, int fd) noexcept {
  struct stat status{};
  Inherited& entry = inherited[number];
  entry.open = fstat(fd, &status) == 0;
  entry.device = status.st_dev;
  entry.inode = status.st_ino;
}

void inherit_as(int number, dev_t device, ino_t inode) noexcept {
  inherited[number] = {true, false, device, inode};
}

bool was_inherited_as(int fd, const struct stat& status) {
  if (fd >= kWatched) return false;
  const Inherited& entry = inherited[fd];
  return entry.open && entry.device == status.st_dev && entry.inode == status.st_ino;
}

bool is_inherited(const Probe& probe) { return was_inherited_as(probe.fd, probe.status); }

bool is_launcher_channel(const Probe& probe) {
  if (is_inherited(probe) && inherited[probe.fd].launcher_channel) return true;
  sockaddr_un peer{};
  socklen_t size = sizeof peer - 1;
  return S_ISSOCK(probe.status.st_mode) && sys::call(SYS_getpeername, probe.fd, &peer, &size) == 0 &&
         peer.sun_family == AF_UNIX && peer.sun_path[0] == '\0' &&
         std::string_view(peer.sun_path + 1).starts_with(sys::kStepSocketPrefix);
}

Error refuse(const Probe& probe, std::string_view what, std::string advice) {
  if (is_inherited(probe) && !advice.starts_with("try again")) {
    advice =
        compose("it came from the launcher: if the program doesn't need it, start that with {}<&-; or {}",
                probe.fd, advice);
  }
  return Error{compose("{} is {}", printable(probe.name()), printable(what))}.advise(std::move(advice));
}

}  // namespace hkc::host::files
