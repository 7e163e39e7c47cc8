// The write end of a pipe that the launcher passed in. Shells, CI runners and editors leak these, and no
// result can depend on one. Like a standard stream, it becomes hkc-restart's descriptor of the same number.
// If there is none it has no reader, as if the launcher had died, so a program that does use it gets SIGPIPE
// or EPIPE.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "src/base/log.h"
#include "src/host/files/inherited.h"
#include "src/host/files/kind.h"
#include "src/host/files/system.h"

namespace hkc::host::files {
namespace {

struct Outlet {
  int number = 0;  // By which it was passed in.

  void fields(auto& io) { io(number); }
};

int inherited_number(const Probe& probe) {
  const auto found =
      std::ranges::find_if(probe.fds, [&](int fd) { return was_inherited_as(fd, probe.status); });
  return found == probe.fds.end() ? -1 : *found;
}

bool is_outlet(const Probe& probe, const Saving& saving) {
  if (!S_ISFIFO(probe.status.st_mode) || inherited_number(probe) < 0 || is_launcher_channel(probe))
    return false;
  const auto reads_it = [&](const Probe& other) {
    return same_inode(other.status, probe.status) && can_read(other.flags);
  };
  return std::ranges::none_of(saving.all, reads_it);
}

Result<std::string> save_outlet(const Probe& probe, Saving&) {
  return encode(Outlet{inherited_number(probe)});
}

Fd open_outlet(const Description& description, Restoring&) {
  const int number = decode<Outlet>(description.state).number;
  if (struct stat status{}; given_to_restart(number, status) && can_write(fcntl(number, F_GETFL))) {
    return duplicate(number);
  }
  log_warning(
      "descriptor {0} was a pipe from the launcher, and now has no reader; if the program writes to it, "
      "restart with {0}>FILE",
      number);
  std::array<int, 2> ends{};
  must(pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  close(ends[0]);
  return with_flags(Fd(ends[1]), description);
}

}  // namespace

const Kind kOutlet{KindId::outlet, is_outlet, save_outlet, nullptr, open_outlet};

}  // namespace hkc::host::files
