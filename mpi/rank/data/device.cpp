#include "mpi/rank/data/device.h"

#include <dlfcn.h>

#include <climits>

#include "src/base/format.h"

// cuda.h renames most entry points, hence the two steps.
#define HKC_SPELLED(name) #name
#define HKC_DRIVER(name) driver_function<decltype(&(name)), __LINE__>(HKC_SPELLED(name))

namespace hkc::mpi {
namespace {

const std::atomic<bool>* cuda_in_use = nullptr;
CUcontext last_callers_context = nullptr;  // That of the last thread to give a device buffer.

// libhkc.so's dlsym gives the hook.
template <class Function, int kLine>
Function driver_function(const char* name) {
  static void* const found = dlsym(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD), name);
  require(found != nullptr, MPI_ERR_INTERN, "the CUDA driver lacks a function");
  return reinterpret_cast<Function>(found);
}

void check_copy(CUresult result) {
  if (result != CUDA_SUCCESS)
    fault(MPI_ERR_BUFFER, fmt::format("can't copy a device buffer: CUDA error {}", static_cast<int>(result)));
}

// Unlike its singular, this call has an answer for memory that CUDA does not know.
template <class T>
T pointer_attribute(const void* address, CUpointer_attribute attribute) {
  T value{};
  void* result = &value;
  HKC_DRIVER(cuPointerGetAttributes)(1, &attribute, &result, reinterpret_cast<CUdeviceptr>(address));
  return value;
}

CUcontext current_context() {
  CUcontext context = nullptr;
  HKC_DRIVER(cuCtxGetCurrent)(&context);
  return context;
}

}  // namespace

void watch_for_cuda(const std::atomic<bool>* in_use) { cuda_in_use = in_use; }

bool is_device_address(const void* address) {
  if (cuda_in_use == nullptr || !cuda_in_use->load(std::memory_order_relaxed) ||
      pointer_attribute<unsigned>(address, CU_POINTER_ATTRIBUTE_MEMORY_TYPE) != CU_MEMORYTYPE_DEVICE)
    return false;
  if (CUcontext own = current_context()) last_callers_context = own;
  return true;
}

DeviceCopy::DeviceCopy(const void* address) {
  // Pooled and mapped memory belongs to no context. Then the thread's own serves, if it has one.
  auto* context = pointer_attribute<CUcontext>(address, CU_POINTER_ATTRIBUTE_CONTEXT);
  if (context == nullptr && current_context() == nullptr) context = last_callers_context;
  if (context != nullptr) check_copy(HKC_DRIVER(cuCtxPushCurrent)(context));
  pushed_ = context;
  // The copy may come while the app captures a graph, which it must not spoil.
  HKC_DRIVER(cuThreadExchangeStreamCaptureMode)(&capture_mode_);
}

DeviceCopy::~DeviceCopy() {
  if (stream_ != nullptr) HKC_DRIVER(cuStreamDestroy)(stream_);
  HKC_DRIVER(cuThreadExchangeStreamCaptureMode)(&capture_mode_);
  if (pushed_ != nullptr) HKC_DRIVER(cuCtxPopCurrent)(&pushed_);
}

void DeviceCopy::start(const char* base, const Run& run, char* host, bool to_host) {
  // Reading waits for the legacy default stream, which some programs count on. Writing may happen in any
  // call, and waits for nothing.
  if (stream_ == nullptr)
    check_copy(HKC_DRIVER(cuStreamCreate)(&stream_, to_host ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING));
  const auto device = reinterpret_cast<CUdeviceptr>(base) + run.offset;
  if (run.repeat > 1 && run.stride > static_cast<ptrdiff_t>(run.bytes) && run.stride <= INT_MAX) {
    CUDA_MEMCPY2D rows{.srcMemoryType = to_host ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST,
                       .dstMemoryType = to_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
                       .WidthInBytes = run.bytes,
                       .Height = run.repeat};
    rows.srcDevice = rows.dstDevice = device;
    rows.srcHost = rows.dstHost = host;
    rows.srcPitch = to_host ? run.stride : run.bytes;
    rows.dstPitch = to_host ? run.bytes : run.stride;
    return check_copy(HKC_DRIVER(cuMemcpy2DAsync)(&rows, stream_));
  }
  for (size_t block = 0; block < run.repeat; ++block, host += run.bytes) {
    const CUdeviceptr at = device + block * run.stride;
    check_copy(to_host ? HKC_DRIVER(cuMemcpyDtoHAsync)(host, at, run.bytes, stream_)
                       : HKC_DRIVER(cuMemcpyHtoDAsync)(at, host, run.bytes, stream_));
  }
}

void DeviceCopy::finish() {
  if (stream_ != nullptr) check_copy(HKC_DRIVER(cuStreamSynchronize)(stream_));
}

}  // namespace hkc::mpi
