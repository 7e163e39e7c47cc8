// The write end of a pipe that the launcher passed in. Shells, CI runners and editors leak these, and no
// result can depend on one. Like a standard stream, it becomes hkc-restart's descriptor of the same number.
// If there is none it has no reader, as if the launcher had died, so a program that does use it gets SIGPIPE
// or EPIPE.
#include <algorithm>

#include "src/host/records/kinds.h"
#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/kinds/kind.h"

namespace hkc::host::files {
namespace {

int inherited_number(const Probe& probe) {
  const auto found =
      std::ranges::find_if(probe.fds, [&](int fd) { return was_inherited_as(fd, probe.status); });
  return found == probe.fds.end() ? -1 : *found;
}

bool is_outlet(const Probe& probe, const Saving& saving) {
  if (!S_ISFIFO(probe.status.st_mode) || inherited_number(probe) < 0 || is_launcher_channel(probe))
    return false;
  return saving.by_inode.find(probe).reader == nullptr;
}

Result<std::string> save_outlet(const Probe& probe, Saving&) {
  return encode(Outlet{inherited_number(probe)});
}

}  // namespace

const Kind kOutlet{KindId::outlet, is_outlet, save_outlet};

}  // namespace hkc::host::files
