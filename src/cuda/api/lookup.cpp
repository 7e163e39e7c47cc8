#include "src/cuda/api/lookup.h"

#include "src/cuda/freeze/worker.h"
#include "src/cuda/own_calls.h"
#include "src/driver/gpus.h"

namespace hkc::cuda {
namespace {

struct RemovesPerThreadStreams {
  ~RemovesPerThreadStreams() { DeviceLock().registry().remove_own_per_thread_streams_later(); }
};

std::pair<CUdevice, GpuLimits> describe_gpu_of(CUcontext handle) {
  CUdevice gpu = 0;
  driver::check(call_in(handle, [&] { return HKC_CU(cuCtxGetDevice)(&gpu); }), "no device");
  const auto read = [&](CUdevice_attribute attribute) {
    return static_cast<uint32_t>(driver::gpu_attribute(gpu, attribute));
  };
  return {gpu,
          {.sm = driver::gpu_sm(gpu),
           .multiprocessors = read(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
           .ctas = read(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR),
           .threads = read(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
           .registers = read(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR),
           .shared_bytes = read(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
           .cta_shared_bytes = read(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
           .policy_window_bytes = read(CU_DEVICE_ATTRIBUTE_MAX_ACCESS_POLICY_WINDOW_SIZE),
           .sync_domains = read(CU_DEVICE_ATTRIBUTE_MEM_SYNC_DOMAIN_COUNT),
           .launches_cooperatively = read(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH) != 0}};
}

Context* find_context(DeviceLock& lock, CUcontext handle) {
  if (Context* known = lock.registry().context(handle)) return known;
  const auto gpu = lock.in_driver([&] { return attempt([&] { return describe_gpu_of(handle); }); });
  lock.pass_gate();
  if (Context* known = lock.registry().context(handle)) return known;
  if (!gpu) return nullptr;
  start_worker(lock);
  return &lock.registry().add_context(handle, gpu->first, gpu->second);
}

Stream* find_created_stream(DeviceLock& lock, CUstream handle) {
  if (Stream* known = lock.registry().stream(handle)) return known;
  CUcontext owner = nullptr;
  unsigned flags = 0;
  const bool valid = lock.in_driver([&] {
    return HKC_CU(cuStreamGetCtx)(handle, &owner) == CUDA_SUCCESS &&
           HKC_CU(cuStreamGetFlags)(handle, &flags) == CUDA_SUCCESS;
  });
  lock.pass_gate();
  Context* context = valid ? find_context(lock, owner) : nullptr;
  if (context == nullptr) return nullptr;
  if (Stream* known = lock.registry().stream(handle)) return known;
  const auto type =
      (flags & CU_STREAM_NON_BLOCKING) != 0 ? Stream::Type::non_blocking : Stream::Type::blocking;
  return &lock.registry().add_stream(*context, type, handle);
}

Stream& find_per_thread_stream(const DeviceLock& lock, Context& context) {
  static thread_local const RemovesPerThreadStreams at_thread_exit;
  Stream& stream = lock.registry().per_thread_stream(context);
  if (stream.is_idle()) stream.set_diverted(false);
  return stream;
}

}  // namespace

Context* current_context(DeviceLock& lock) {
  if (Context* remembered = lock.registry().remembered_current_context()) return remembered;
  CUcontext handle = nullptr;
  const CUresult result = lock.in_driver([&] { return HKC_CU(cuCtxGetCurrent)(&handle); });
  lock.pass_gate();
  Context* context = result == CUDA_SUCCESS && handle != nullptr ? find_context(lock, handle) : nullptr;
  if (context != nullptr) lock.registry().remember_current_context(*context);
  return context;
}

CUcontext current_context_handle(DeviceLock& lock) {
  const Context* context = current_context(lock);
  return context != nullptr ? context->handle() : nullptr;
}

Stream* find_stream(DeviceLock& lock, CUstream handle, bool per_thread) {
  if (handle != nullptr && handle != CU_STREAM_LEGACY && handle != CU_STREAM_PER_THREAD)
    return find_created_stream(lock, handle);
  Context* context = current_context(lock);
  if (context == nullptr) return nullptr;
  const bool is_legacy = handle == CU_STREAM_LEGACY || (handle == nullptr && !per_thread);
  return is_legacy ? &Stream::of(context->queues().legacy()) : &find_per_thread_stream(lock, *context);
}

Stream* stream_of(DeviceLock& lock, const driver::Call& call) {
  return find_stream(lock, call.get_or(arg::stream, nullptr), call.entry().per_thread);
}

}  // namespace hkc::cuda
