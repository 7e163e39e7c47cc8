// Devices that keep no state for a descriptor, and those that NVIDIA's driver leaves open after it has given
// up the GPU. Of the latter the driver needs only the numbers.
#include <fcntl.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>

#include "src/base/log.h"
#include "src/host/files/inherited.h"
#include "src/host/files/kind.h"
#include "src/host/files/system.h"
#include "src/host/mappings.h"

namespace hkc::host::files {
namespace {

constexpr std::string_view kTerminal = "/dev/tty";

struct Device {
  std::string path;

  void fields(auto& io) { io(path); }
};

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
  return refuse(probe, fmt::format("the device {}, whose state hkc can't save", probe.link));
}

void check_device(const Description& description, const Restoring& restoring) {
  const std::string path = restoring.path(decode<Device>(description.state).path);
  if (path != kTerminal && !is_gpu_device(path)) require_path(path, "device");
}

Fd open_device(const Description& description, Restoring& restoring) {
  const std::string path = restoring.path(decode<Device>(description.state).path);
  Result<Fd> device = attempt([&] { return reopen(path, description); });
  // A batch job has no terminal, and the next job may be given other GPUs, or no MIG devices.
  if (!device && path == kTerminal)
    return duplicate(can_write(description.flags) ? STDERR_FILENO : STDIN_FILENO);
  for (const char* stand_in : {"/dev/nvidiactl", "/dev/null"}) {
    if (!device && is_gpu_device(path)) device = attempt([&] { return reopen(stand_in, description); });
  }
  return std::move(device).value();
}

}  // namespace

const Kind kDevice{KindId::device, is_device, save_device, check_device, open_device};

}  // namespace hkc::host::files
