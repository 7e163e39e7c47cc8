// What the launcher left open, and hkc can't save: a batch system's own /proc files, or an editor's terminal.
// It becomes hkc-restart's descriptor of the same number. If there is none, every use of it fails.
//
// Pipes, connections and files are never leftovers. A program may have been given its input that way, and
// could take an error for the end of it.
#include <fcntl.h>
#include <sys/socket.h>

#include "src/host/records/kinds.h"
#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/descriptors/of_process.h"
#include "src/host/stopped/kinds/kind.h"
#include "src/host/stopped/sockets/options.h"

namespace hkc::host::files {
namespace {

bool is_leftover(const Probe& probe, const Saving& saving) {
  if (!is_inherited(probe)) return false;
  // A process that was outside may have gone by now, but its file is still not the job's.
  if (stands_for_process(probe.link))
    return reference_of(probe).standing != ProcessReference::Standing::in_job;
  if (S_ISSOCK(probe.status.st_mode)) return int_option(probe.fd, SO_DOMAIN) == AF_NETLINK;
  if (Saving trial{{}, saving.sockets}; S_ISCHR(probe.status.st_mode)) return !kDevice.save(probe, trial);
  if (S_ISFIFO(probe.status.st_mode) || probe.link.starts_with('/')) return false;
  // Most of the others have one inode in common, so the program's own could pass for the launcher's.
  return fcntl(probe.fd, F_GETFD) == 0 && (kInotify.matches(probe, saving) || !is_saved_by_link(probe.link));
}

Result<std::string> save_leftover(const Probe& probe, Saving&) {
  return encode(Leftover{probe.fd, probe.link});
}

}  // namespace

const Kind kLeftover{KindId::leftover, is_leftover, save_leftover};

}  // namespace hkc::host::files
