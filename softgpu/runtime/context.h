// Which context the runtime works in: the thread's current one, or else the primary context of its device.
#pragma once

#include "softgpu/runtime/driver.h"

namespace softgpu::runtime {

// Makes sure that the thread has a current context, and returns it. Calls want use_context() of registry.h.
CUcontext ensure_context();
// Makes none current.
CUcontext primary_context(int device);
int current_device();
// Destroys the current device's primary context. The next use brings it back.
void reset_device();

}  // namespace softgpu::runtime
