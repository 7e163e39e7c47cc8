// Files that stand for /dev/nvidia0 and /dev/nvidiactl.
//
// They lie in a tmpfs that is mounted nowhere, so /proc shows them under those very names, and nobody else
// can see them. Where the process may make neither a mount nor a user namespace, they are memfds.
#pragma once

#include "src/base/file.h"

namespace softgpu::driver {

struct DeviceFiles {
  hkc::Fd gpu;
  hkc::Fd control;
};

// New and empty. Refuses if there are no descriptors left.
DeviceFiles make_device_files();

}  // namespace softgpu::driver
