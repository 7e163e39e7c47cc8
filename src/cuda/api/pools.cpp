// Stream-ordered memory on the direct path; see backends/pools.h. Its events go through the same handlers as
// the app's own, so they keep their places behind work that is held or frozen.
#include "src/cuda/backends/pools.h"

#include "src/base/settings/settings.h"
#include "src/cuda/api/handlers.h"
#include "src/cuda/backends/backends.h"
#include "src/cuda/own_calls.h"
#include "src/cuda/submit/waits.h"

namespace hkc::cuda::api {
namespace {

using direct::Pools;

template <class Body>
auto in_driver_and_back(DeviceLock& lock, Body body) {
  auto result = lock.in_driver(body);
  lock.pass_gate();
  return result;
}

// The stream as the app's call names it, in a form that needs no per-thread entry point.
CUstream plain_stream(const Call& call) {
  return call[arg::stream] == nullptr && call.entry().per_thread ? CU_STREAM_PER_THREAD : call[arg::stream];
}

// A stream passes its fences in order, so the first that is still open ends the look at that stream.
void poll_fences(DeviceLock& lock, Pools& pools) {
  std::set<const void*> busy;
  for (const auto& open : pools.open_fences()) {
    const Pools::Fence& fence = open.second;
    if (busy.contains(fence.stream)) continue;
    const auto query = [&] {
      const RelaxedCapture relaxed;
      return HKC_CU(cuEventQuery)(fence.event);
    };
    if (lock.order().held_record(fence.event) || in_driver_and_back(lock, query) != CUDA_SUCCESS) {
      busy.insert(fence.stream);
    } else {
      pools.passed(open.first);
    }
  }
}

void await_fences(DeviceLock& lock, Pools& pools) {
  for (const auto& [number, fence] : pools.open_fences()) {
    Call wait = HKC_CALL(cuEventSynchronize)(fence.event);
    if (sync_event(lock, wait) == CUDA_SUCCESS) pools.passed(number);
    lock.pass_gate();
  }
}

void trim(DeviceLock& lock, Pools& pools, Pools::Keep keep) {
  lock.in_driver([&] { pools.trim(keep); });
  lock.pass_gate();
}

std::optional<CUdeviceptr> reuse(DeviceLock& lock, Pools& pools, const Pools::PoolPointer& pool,
                                 const Call& call, const Stream& stream) {
  const std::optional<Pools::Reused> reused = pools.reuse(pool, call[arg::bytes], &stream);
  if (!reused) return std::nullopt;
  if (reused->fence.event == nullptr) return reused->address;
  // Even on what looks like the same stream, which may be a new one.
  Call wait = HKC_CALL(cuStreamWaitEvent)(plain_stream(call), reused->fence.event, 0);
  const CUresult result = wait_event(lock, wait);
  lock.pass_gate();
  if (result != CUDA_SUCCESS) return pools.free(reused->address, reused->fence), std::nullopt;
  pools.add_spare_event(reused->fence);
  return reused->address;
}

}  // namespace

std::optional<CUdeviceptr> allocate_in_own_pool(DeviceLock& lock, const Call& call, const Stream& stream) {
  constexpr uint64_t kMostBytes = uint64_t{1} << 48;  // More than any GPU has, and too little to overflow.
  Pools* pools = memory_backend().pools();
  const uint64_t bytes = call[arg::bytes];
  // A captured allocation is a graph's, and errors are the driver's to give.
  if (pools == nullptr || settings().data_path != DataPath::direct || lock.registry().has_captures() ||
      call[arg::address_out] == nullptr || bytes == 0 || bytes > kMostBytes ||
      stream.context().fault() != CUDA_SUCCESS)
    return std::nullopt;
  const std::optional<CUmemoryPool> named =
      call.has(arg::pool) ? std::optional(call[arg::pool]) : std::nullopt;
  const Pools::PoolPointer pool =
      in_driver_and_back(lock, [&, gpu = stream.context().gpu()] { return pools->pool_for(named, gpu); });
  if (!pool) return std::nullopt;
  if (const auto address = reuse(lock, *pools, pool, call, stream)) return address;
  poll_fences(lock, *pools);
  if (const auto address = reuse(lock, *pools, pool, call, stream)) return address;
  if (pools->has_surplus(Pools::Keep::threshold)) trim(lock, *pools, Pools::Keep::threshold);
  const auto allocate = [&] {
    return in_driver_and_back(lock, [&] { return pools->allocate(pool, bytes); });
  };
  if (const auto address = allocate()) return address;
  return empty_own_pools(lock) ? allocate() : std::nullopt;
}

CUresult free_in_own_pool(DeviceLock& lock, const Call& call, Stream& stream) {
  Pools& pools = *memory_backend().pools();
  const CUdeviceptr address = call[arg::address];
  const std::optional<direct::Heap::Allocation> allocation = pools.find(address);
  if (!allocation || allocation->start != address) return CUDA_ERROR_INVALID_VALUE;
  CUcontext context = stream.context().handle();
  Pools::Fence fence{&stream, context, pools.take_spare_event(context)};
  if (fence.event == nullptr) {
    const auto create = [&] { return HKC_CU(cuEventCreate)(&fence.event, CU_EVENT_DISABLE_TIMING); };
    if (const CUresult made = in_driver_and_back(lock, [&] { return call_in(context, create); })) return made;
  }
  Call record = HKC_CALL(cuEventRecord)(fence.event, plain_stream(call));
  if (const CUresult result = record_event(lock, record)) return pools.add_spare_event(fence), result;
  lock.allocations().take(address);
  return pools.free(address, fence) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

bool empty_own_pools(DeviceLock& lock) {
  Pools* pools = memory_backend().pools();
  if (pools == nullptr || !pools->has_surplus(Pools::Keep::nothing)) return false;
  lock.pass_gate();
  // A wait would spoil a capture.
  lock.registry().has_captures() ? poll_fences(lock, *pools) : await_fences(lock, *pools);
  trim(lock, *pools, Pools::Keep::nothing);
  return true;
}

CUresult trim_own_pools_after(DeviceLock& lock, CUresult waited) {
  Pools* pools = memory_backend().pools();
  if (waited != CUDA_SUCCESS || pools == nullptr || !pools->has_surplus(Pools::Keep::threshold))
    return waited;
  lock.pass_gate();
  poll_fences(lock, *pools);
  trim(lock, *pools, Pools::Keep::threshold);
  return waited;
}

CUresult use_pool(DeviceLock& lock, Call& call) {
  if (call.is(Id::k_cuMemPoolDestroy) || call.is(Id::k_cuMemPoolTrimTo)) {
    settle(lock, nullptr);
    if (Pools* pools = memory_backend().pools()) poll_fences(lock, *pools);
  }
  return forward_to_backend(lock, call);
}

}  // namespace hkc::cuda::api
