#include "src/host/file_blockers.h"

#include <fcntl.h>

#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/kinds/kind.h"

namespace hkc::host::files {

std::vector<Error> blockers(Sockets sockets, std::span<const int> skip) {
  const Result<std::vector<Probe>> probes = probe_descriptors(skip);
  if (!probes) return {spelled_out(probes.error())};
  Saving saving{*probes, sockets};
  std::vector<Error> found;
  for (const Probe& probe : *probes) {
    const Result<Description> described = describe(probe, saving);
    if (described || described.error().os_error != 0) continue;
    // What the app has closed or replaced meanwhile blocks nothing.
    struct stat now{};
    if (read_link(path_of_fd(probe.fd)) == probe.link && !probe.link.empty() && fstat(probe.fd, &now) == 0 &&
        same_inode(now, probe.status) && fcntl(probe.fd, F_GETFL) == probe.flags)
      found.push_back(described.error());
  }
  return found;
}

}  // namespace hkc::host::files
