// Devices, errors, and the calls that add a default to a driver call.
#include <utility>

#include "softgpu/common/error_text.h"
#include "softgpu/runtime/context.h"

namespace softgpu::runtime {
namespace {

const ErrorTexts::Text* text_of(cudaError_t code) {
  static const auto* const texts = new ErrorTexts("cudaError", {
#include "error_names.inc"
#include "softgpu/runtime/registry.h"
                                                               });
  return texts->find(code);
}

constexpr char kUnknownError[] = "unrecognized error code";

}  // namespace

SOFTGPU_VISIBLE cudaError_t cudaGetLastError() { return std::exchange(this_thread.last_error, cudaSuccess); }
SOFTGPU_VISIBLE cudaError_t cudaPeekAtLastError() { return this_thread.last_error; }

SOFTGPU_VISIBLE const char* cudaGetErrorName(cudaError_t code) {
  return text_of(code) != nullptr ? text_of(code)->name : kUnknownError;
}

SOFTGPU_VISIBLE const char* cudaGetErrorString(cudaError_t code) {
  return text_of(code) != nullptr ? text_of(code)->phrase.c_str() : kUnknownError;
}

SOFTGPU_CALL(cudaDriverGetVersion, int* version) { DRIVER(cuDriverGetVersion, 2020)(version); }

SOFTGPU_CALL(cudaGetDevice, int* device) { given(device) = current_device(); }

SOFTGPU_CALL(cudaSetDevice, int device) {
  DRIVER(cuCtxSetCurrent, 4000)(primary_context(device));
  this_thread.device = device;
}

SOFTGPU_CALL(cudaInitDevice, int device, unsigned device_flags, unsigned flags) {
  primary_context(device);
  if (flags == cudaInitDeviceFlagsAreValid) DRIVER(cuDevicePrimaryCtxSetFlags, 11000)(device, device_flags);
}

// All devices are alike.
SOFTGPU_CALL(cudaChooseDevice, int* device, const cudaDeviceProp*) {
  start_driver();
  given(device) = 0;
}

SOFTGPU_CALL(cudaSetDeviceFlags, unsigned flags) {
  DRIVER(cuDevicePrimaryCtxSetFlags, 11000)(current_device(), flags);
}

SOFTGPU_CALL(cudaDeviceReset) { reset_device(); }

SOFTGPU_CALL(cudaDeviceSynchronize) {
  use_context();
  DRIVER(cuCtxSynchronize, 2000)();
}

SOFTGPU_CALL(cudaDeviceEnablePeerAccess, int peer, unsigned flags) {
  use_context();
  DRIVER(cuCtxEnablePeerAccess, 4000)(primary_context(peer), flags);
}

SOFTGPU_CALL(cudaDeviceDisablePeerAccess, int peer) {
  use_context();
  DRIVER(cuCtxDisablePeerAccess, 4000)(primary_context(peer));
}

// There is no profiler to start or stop.
SOFTGPU_CALL(cudaProfilerStart) { use_context(); }
SOFTGPU_CALL(cudaProfilerStop) { use_context(); }

SOFTGPU_STREAM_CALL(cudaGetDriverEntryPointByVersion, _ptsz, const char* name, void** address,
                    unsigned version, unsigned long long flags, cudaDriverEntryPointQueryResult* status) {
  start_driver();
  if (flags == cudaEnableDefault && uses_per_thread_stream()) flags = cudaEnablePerThreadDefaultStream;
  DRIVER(cuGetProcAddress, 12000)(name, address, version, flags, status);
}

SOFTGPU_CALL(cudaStreamCreate, cudaStream_t* stream) {
  check(cudaStreamCreateWithFlags(stream, cudaStreamDefault));
}
SOFTGPU_CALL(cudaEventCreate, cudaEvent_t* event) {
  check(cudaEventCreateWithFlags(event, cudaEventDefault));
}

SOFTGPU_STREAM_CALL(cudaLaunchHostFunc, _ptsz, cudaStream_t stream, cudaHostFn_t function, void* data) {
  use_context();
  DRIVER(cuLaunchHostFunc, 10000)(stream, function, data);
}

SOFTGPU_STREAM_CALL(cudaStreamAddCallback, _ptsz, cudaStream_t stream, cudaStreamCallback_t callback,
                    void* data, unsigned flags) {
  use_context();
  DRIVER(cuStreamAddCallback, 5000)(stream, reinterpret_cast<CUstreamCallback>(callback), data, flags);
}

}  // namespace softgpu::runtime
