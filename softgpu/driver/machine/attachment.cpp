#include "softgpu/driver/machine/attachment.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdint>
#include <tuple>
#include <utility>

#include "softgpu/driver/core/refusal.h"
#include "softgpu/driver/machine/device_mappings.h"

namespace softgpu::driver {
namespace {

// With the time of creation, since inode numbers recur after a reboot.
using FileIdentity = std::tuple<dev_t, ino_t, time_t>;

int pipe_ends[2] = {-1, -1};
int event_fd = -1;
int device_fd = -1;
int control_fd = -1;
ino_t pipe_inode = 0;
FileIdentity device_identity;

FileIdentity identity_of(int fd) {
  struct stat status = {};
  fstat(fd, &status);
  return {status.st_dev, status.st_ino, status.st_ctim.tv_sec};
}

bool echoes(int write_end, int read_end) {
  const uint64_t sent = 1;
  uint64_t received = 0;
  return write(write_end, &sent, sizeof sent) > 0 && read(read_end, &received, sizeof received) > 0 &&
         received == sent;
}

}  // namespace

void open_channels() {
  event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  require(event_fd >= 0 && pipe2(pipe_ends, O_CLOEXEC | O_NONBLOCK) == 0, CUDA_ERROR_OPERATING_SYSTEM);
  pipe_inode = std::get<1>(identity_of(pipe_ends[0]));
}

bool probe_channels() {
  if (!echoes(pipe_ends[1], pipe_ends[0]) || !echoes(event_fd, event_fd)) {
    refuse(CUDA_ERROR_OPERATING_SYSTEM, "the driver's pipe or eventfd is no longer where it was");
  }
  const ino_t now = std::get<1>(identity_of(pipe_ends[0]));
  return std::exchange(pipe_inode, now) != now;
}

void attach_devices() {
  if (control_fd >= 0 && fcntl(control_fd, F_GETFD) < 0)
    refuse(CUDA_ERROR_OPERATING_SYSTEM, "the descriptor that the driver left is no longer where it was");
  DeviceFiles files = make_device_files();
  map_devices(files);
  if (control_fd < 0) {
    control_fd = files.control.release();
  } else {
    // This fails if the limit on descriptors has since been lowered, and then the old file will do.
    dup3(files.control.get(), control_fd, O_CLOEXEC);
  }
  device_fd = files.gpu.release();
  device_identity = identity_of(device_fd);
}

void detach_devices() {
  unmap_devices();
  close_gpu();
}

void close_gpu() { close(std::exchange(device_fd, -1)); }

void check_attachment() {
  if (identity_of(device_fd) == device_identity) return;
  refuse(CUDA_ERROR_DEVICE_UNAVAILABLE,
         "device memory is lost: the process was saved without cuCheckpointProcessCheckpoint, or closed the "
         "driver's descriptor");
}

}  // namespace softgpu::driver
