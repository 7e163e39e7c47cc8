#include <unistd.h>

#include "src/host/records/kinds.h"
#include "src/host/restart/opener.h"
#include "src/host/stopped/common/mappings.h"

namespace hkc::host::files {
namespace {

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

const Opener kDeviceOpener{KindId::device, check_device, open_device};

}  // namespace hkc::host::files
