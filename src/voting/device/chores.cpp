#include "src/voting/device/chores.h"

#include <thread>

#include "src/cuda/api/dispatch.h"
#include "src/cuda/own_calls.h"
#include "src/cuda/submit/completion.h"
#include "src/cuda/variants/variants.h"
#include "src/voting/device/downloads.h"

namespace hkc::voting {
namespace {

bool has_work_left(cuda::DeviceLock& lock) {
  using cuda::Stream;
  using cuda::Subset;
  for (const cuda::Pin& stream :
       lock.registry().pin_streams(Subset::busy, std::mem_fn(&Stream::is_running))) {
    lock.pass_gate();
    cuda::poll(lock, *stream);
  }
  lock.pass_gate();
  return lock.registry().any_stream(Subset::busy, std::mem_fn(&Stream::is_running)) ||
         lock.registry().any_stream(Subset::active, [](const Stream& stream) {
           return stream.is_stopped() || !stream.held().empty();
         });
}

// Only the driver knows of the last work in other threads' default streams.
CUresult synchronize_contexts(cuda::DeviceLock& lock) {
  std::vector<CUcontext> handles;
  for (const auto& context : lock.registry().contexts()) {
    if (cuda::is_sticky(context->fault())) return context->fault();
    if (!context->is_closing() && !context->is_capturing()) handles.push_back(context->handle());
  }
  return lock.in_driver([&] {
    for (CUcontext handle : handles) {
      const CUresult result = cuda::call_in(handle, [] { return HKC_CU(cuCtxSynchronize)(); });
      if (cuda::is_sticky(result)) return result;
    }
    return CUDA_SUCCESS;
  });
}

// In a stream of its own, since the default one would wait for the program's kernels and spoil its captures.
CUresult clear_now(CUdeviceptr address, size_t bytes) {
  cuda::DeviceLock lock;
  lock.pass_gate();
  return lock.in_driver([&] {
    const cuda::RelaxedCapture relaxed;
    CUstream stream = nullptr;
    CUresult result = HKC_CU(cuStreamCreate)(&stream, CU_STREAM_NON_BLOCKING);
    if (result != CUDA_SUCCESS) return result;
    result = HKC_CU(cuMemsetD8Async)(address, 0, bytes, stream);
    if (result == CUDA_SUCCESS) result = HKC_CU(cuStreamSynchronize)(stream);
    HKC_CU(cuStreamDestroy_v2)(stream);
    return result;
  });
}

}  // namespace

CUresult await_rest(std::optional<std::chrono::milliseconds> patience) {
  using namespace std::chrono_literals;
  const cuda::Clock::time_point start = cuda::Clock::now();
  for (;;) {
    {
      cuda::DeviceLock lock;
      if (!has_work_left(lock)) return synchronize_contexts(lock);
    }
    const cuda::Clock::duration waited = cuda::Clock::now() - start;
    if (patience && waited > *patience) return CUDA_ERROR_NOT_READY;
    std::this_thread::sleep_for(std::clamp<cuda::Clock::duration>(waited / 16, 100us, 10ms));
  }
}

// A mapping may show memory that has data already, and a graph's memory does not exist yet.
void clear_new_memory(const driver::Call& call) {
  CUresult result = CUDA_SUCCESS;
  if (call.is(driver::Id::k_cuMemAlloc_v2)) {
    result = clear_now(*call[arg::address_out], call[arg::bytes]);
  } else if (call.is(driver::Id::k_cuMemAllocPitch_v2)) {
    result = clear_now(*call[arg::address_out], *call[arg::pitch_out] * call[arg::height]);
  } else if (call.has(arg::stream) && call[arg::bytes] != 0 && !is_being_captured(stream_in(call))) {
    driver::Call fill =
        HKC_CALL(cuMemsetD8Async)(*call[arg::address_out], 0, call[arg::bytes], stream_in(call));
    result = static_cast<CUresult>(cuda::dispatch(fill));
  }
  if (!cuda::is_sticky(result)) driver::check(result, "can't clear new device memory");
}

std::vector<ptx::Parameter> KernelParameters::of(CUfunction function) {
  cuda::DeviceLock lock;
  if (const auto found = known_.find(function); found != known_.end()) return found->second;
  lock.pass_gate();
  return known_[function] = lock.in_driver([&] {
    Result<std::vector<ptx::Parameter>> found = cuda::read_parameters(function);
    if (found) return std::move(found).value();
    std::vector<ptx::Parameter> of_kernel;
    size_t offset = 0;
    size_t size = 0;
    while (HKC_CU(cuKernelGetParamInfo)(reinterpret_cast<CUkernel>(function), of_kernel.size(), &offset,
                                        &size) == CUDA_SUCCESS)
      of_kernel.push_back({static_cast<uint32_t>(offset), static_cast<uint32_t>(size)});
    return of_kernel;
  });
}

void KernelParameters::forget() {
  const cuda::DeviceLock lock;
  known_.clear();
}

}  // namespace hkc::voting
