#include "softgpu/runtime/context.h"

#include <array>
#include <mutex>

namespace softgpu::runtime {
namespace {

struct Primary {
  std::atomic<CUcontext> handle = nullptr;
  std::atomic<bool> retained = false;
};

std::array<Primary, 32> primaries;
std::mutex retaining;

CUcontext current_context() {
  start_driver();
  CUcontext context = nullptr;
  DRIVER(cuCtxGetCurrent, 4000)(&context);
  return context;
}

// The device whose primary context this is, or -1.
int device_of_primary(CUcontext context) {
  for (size_t device = 0; device < primaries.size(); ++device) {
    if (primaries[device].handle == context) return static_cast<int>(device);
  }
  return -1;
}

}  // namespace

CUcontext primary_context(int device) {
  start_driver();
  require(device >= 0 && static_cast<size_t>(device) < primaries.size(), cudaErrorInvalidDevice);
  Primary& primary = primaries[device];
  if (primary.retained) return primary.handle;
  const std::lock_guard lock(retaining);
  if (!primary.retained) {
    CUcontext context = nullptr;
    DRIVER(cuDevicePrimaryCtxRetain, 7000)(&context, device);
    primary.handle = context;
    primary.retained = true;
  }
  return primary.handle;
}

CUcontext ensure_context() {
  CUcontext context = current_context();
  if (context == nullptr) {
    context = primary_context(this_thread.device);
    DRIVER(cuCtxSetCurrent, 4000)(context);
  } else if (const int device = device_of_primary(context); device >= 0) {
    primary_context(device);
  }
  return context;
}

int current_device() {
  CUcontext context = current_context();
  if (context == nullptr) return this_thread.device;
  int device = device_of_primary(context);
  if (device < 0) DRIVER(cuCtxGetDevice, 2000)(&device);
  return device;
}

void reset_device() {
  const int device = current_device();
  const std::lock_guard lock(retaining);
  DRIVER(cuDevicePrimaryCtxReset, 11000)(device);
  if (primaries[device].retained.exchange(false)) DRIVER(cuDevicePrimaryCtxRelease, 11000)(device);
}

}  // namespace softgpu::runtime
