// Buffers in device memory, which are staged through the host. The copies go through libhkc.so's hooks like
// the app's own, so a checkpoint can come in the middle of one.
#pragma once

#include <cuda.h>

#include <atomic>

#include "mpi/rank/objects/datatype.h"

namespace hkc::mpi {

// Until this is true, no address is a device's.
void watch_for_cuda(const std::atomic<bool>* in_use);
bool is_device_address(const void* address);

// Copies between the device that holds `address` and packed bytes on the host.
class DeviceCopy {
 public:
  explicit DeviceCopy(const void* address);
  DeviceCopy(const DeviceCopy&) = delete;
  DeviceCopy& operator=(const DeviceCopy&) = delete;
  ~DeviceCopy();

  void start(const char* base, const Run& run, char* host, bool to_host);
  void finish();

 private:
  CUcontext pushed_ = nullptr;
  CUstream stream_ = nullptr;
  CUstreamCaptureMode capture_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace hkc::mpi
