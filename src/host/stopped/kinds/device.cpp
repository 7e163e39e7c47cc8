// Devices that keep no state for a descriptor, and those that NVIDIA's driver leaves open after it has given
// up the GPU. Of the latter the driver needs only the numbers.
#include <sys/sysmacros.h>

#include <algorithm>

#include "src/host/records/kinds.h"
#include "src/host/stopped/common/mappings.h"
#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/kinds/kind.h"

namespace hkc::host::files {
namespace {

// By number, since a container may show them under other names.
std::string_view stateless_name(dev_t device) {
  const std::array<std::pair<dev_t, std::string_view>, 6> known{{{makedev(1, 3), "/dev/null"},
                                                                 {makedev(1, 5), "/dev/zero"},
                                                                 {makedev(1, 7), "/dev/full"},
                                                                 {makedev(1, 8), "/dev/random"},
                                                                 {makedev(1, 9), "/dev/urandom"},
                                                                 {makedev(5, 0), kTerminal}}};
  const auto found = std::ranges::find(known, device, [](const auto& entry) { return entry.first; });
  return found == known.end() ? "" : found->second;
}

bool is_device(const Probe& probe, const Saving&) {
  return S_ISCHR(probe.status.st_mode) || S_ISBLK(probe.status.st_mode) || is_gpu_device(probe.link);
}

Result<std::string> save_device(const Probe& probe, Saving&) {
  if (S_ISCHR(probe.status.st_mode)) {
    if (const std::string_view name = stateless_name(probe.status.st_rdev); !name.empty()) {
      return encode(Device{std::string(name)});
    }
  }
  if (is_gpu_device(probe.link)) return encode(Device{std::string(without_deleted(probe.link))});
  if (probe.link == "/dev/ptmx" || probe.link.starts_with("/dev/pts/")) {
    return refuse(probe, compose("the pseudo-terminal {}, whose state hkc can't save", probe.link),
                  "use pipes, or put 'hkc run' inside the program that makes it, such as script or tmux");
  }
  return refuse(probe, compose("the device {}, whose state hkc can't save", probe.link));
}

}  // namespace

const Kind kDevice{KindId::device, is_device, save_device};

}  // namespace hkc::host::files
