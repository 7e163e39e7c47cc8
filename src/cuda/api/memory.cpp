// Allocating, freeing and sharing memory.
#include "src/base/settings/settings.h"
#include "src/cuda/api/handlers.h"
#include "src/cuda/api/lookup.h"
#include "src/cuda/backends/backends.h"
#include "src/cuda/backends/pools.h"
#include "src/cuda/freeze/blockers.h"
#include "src/cuda/submit/stand_in.h"
#include "src/cuda/submit/submit.h"

namespace hkc::cuda::api {
namespace {

void record(const DeviceLock& lock, CUdeviceptr address, uint64_t bytes, Memory memory,
            const Context* context, bool dies_with_context = true) {
  lock.allocations().add(
      address, {bytes, memory, context != nullptr && dies_with_context ? context->handle() : nullptr,
                context != nullptr ? context->gpu() : 0});
}

// With unified addressing, mapped memory has one address on both sides, as managed memory does.
CUresult allocate_managed_on_host(DeviceLock& lock, const Call& call, const Context* context) {
  CUdeviceptr* address = call[arg::address_out];
  if (address == nullptr || call[arg::bytes] == 0) return CUDA_ERROR_INVALID_VALUE;
  void* host = nullptr;
  const CUresult result = lock.in_driver([&] {
    return HKC_CU(cuMemHostAlloc)(&host, call[arg::bytes],
                                  CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
  });
  if (result != CUDA_SUCCESS) return result;
  *address = reinterpret_cast<CUdeviceptr>(host);
  record(lock, *address, call[arg::bytes], Memory::managed_on_host, context);
  return result;
}

// Freeing waits for all that may use the memory, and a freeze would end the driver's wait too early.
void wait_for_users(DeviceLock& lock, const Call& call) {
  const Allocation* allocation = lock.allocations().find(call[arg::address]);
  const bool private_to_context = allocation != nullptr && allocation->memory == Memory::device &&
                                  allocation->context != nullptr && !lock.app().has_peer_access;
  const Context* owner = allocation != nullptr ? lock.registry().context(allocation->context) : nullptr;
  if (owner == nullptr) owner = current_context(lock);
  if (owner != nullptr && !call.is(Id::k_cuMemUnmap)) drain(lock, owner);
  if (!private_to_context) settle(lock, nullptr);
}

// One call may end several mappings.
CUresult unmap(DeviceLock& lock, const Call& call) {
  const auto removed = lock.allocations().take(call[arg::address], call[arg::bytes]);
  const CUresult result = forward_to_backend(lock, call);
  if (result != CUDA_SUCCESS) {
    for (const auto& [start, allocation] : removed) lock.allocations().add(start, allocation);
  }
  return result;
}

// It waits as cuMemFree does, which is more than was asked for.
CUresult free_at_once(DeviceLock& lock, const Call& call) {
  Call as_free = HKC_CALL(cuMemFree_v2)(call[arg::address]);
  return free(lock, as_free);
}

bool is_being_captured(DeviceLock& lock, const Stream& stream) {
  if (!lock.registry().has_captures()) return false;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CUstream handle = stream.handle();
  lock.in_driver([&] { return HKC_CU(cuStreamIsCapturing)(handle, &status); });
  lock.pass_gate();
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

}  // namespace

CUresult forward_to_backend(DeviceLock& lock, const Call& call, const Context* context) {
  Caller caller;
  if (context != nullptr) caller = {context->handle(), context->gpu(), context->fault() != CUDA_SUCCESS};
  caller.capturing = lock.registry().has_captures();
  return lock.in_driver([&] { return memory_backend().forward(call, caller); });
}

CUresult forward_allocation(DeviceLock& lock, const Call& call, const Context* context) {
  const CUresult result = forward_to_backend(lock, call, context);
  return result == CUDA_ERROR_OUT_OF_MEMORY && empty_own_pools(lock) ? forward_to_backend(lock, call, context)
                                                                     : result;
}

CUresult change_peer_access(DeviceLock& lock, Call& call) {
  if (call.is(Id::k_cuCtxEnablePeerAccess)) {
    lock.app().has_peer_access = true;
  } else if (const Context* context = current_context(lock)) {
    drain(lock, context);
    settle(lock, nullptr);
  }
  return forward_to_backend(lock, call, current_context(lock));
}

CUresult allocate(DeviceLock& lock, Call& call) {
  const Context* context = current_context(lock);
  if (call.is(Id::k_cuMemAllocManaged) && settings().managed == ManagedMemory::host) {
    return allocate_managed_on_host(lock, call, context);
  }
  const CUresult result = forward_allocation(lock, call, context);
  if (result != CUDA_SUCCESS) return result;
  const CUdeviceptr address = call.has(arg::address) ? call[arg::address] : *call[arg::address_out];
  switch (call.id()) {
    case Id::k_cuMemAlloc_v2: record(lock, address, call[arg::bytes], Memory::device, context); break;
    case Id::k_cuMemAllocPitch_v2:
      record(lock, address, *call[arg::pitch_out] * call[arg::height], Memory::device, context);
      break;
    case Id::k_cuMemAllocManaged: record(lock, address, call[arg::bytes], Memory::managed, context); break;
    case Id::k_cuMemMap: record(lock, address, call[arg::bytes], Memory::device, context, false); break;
    default: record(lock, address, call[arg::bytes], Memory::pinned, context); break;
  }
  return result;
}

CUresult free(DeviceLock& lock, Call& call) {
  const CUdeviceptr address = call[arg::address];
  if (address == 0) return forward(lock, call);
  wait_for_users(lock, call);
  if (call.is(Id::k_cuMemUnmap)) return unmap(lock, call);
  // Taken out first: once it is freed, another thread may be given the address.
  const std::optional<Allocation> removed = lock.allocations().take(address);
  if (removed && removed->memory == Memory::managed_on_host && call.is(Id::k_cuMemFree_v2)) {
    call = HKC_CALL(cuMemFreeHost)(reinterpret_cast<void*>(address));
  }
  const CUresult result = forward_to_backend(lock, call);
  if (result != CUDA_SUCCESS && removed) lock.allocations().add(address, *removed);
  return result;
}

CUresult get_pool(DeviceLock& lock, Call& call) {
  const CUresult result = forward_to_backend(lock, call);
  if (result != CUDA_SUCCESS) return result;
  const CUmemAllocationType type =
      call.has(arg::pool_properties) ? call[arg::pool_properties]->allocType : call[arg::allocation_type];
  CUmemoryPool pool = *call[arg::pool_out];
  lock.app().managed_pools.erase(pool);  // The driver reuses handles.
  if (type == CU_MEM_ALLOCATION_TYPE_MANAGED) lock.app().managed_pools.insert(pool);
  return result;
}

// It touches no data, so it may go behind a launch that is then frozen. It only must not overtake a held
// free.
CUresult allocate_async(DeviceLock& lock, Call& call) {
  Stream* stream = stream_of(lock, call);
  if (stream == nullptr) return forward(lock, call);
  const Pin pin(*stream);
  if (const std::optional<CUdeviceptr> address = allocate_in_own_pool(lock, call, *stream)) {
    *call[arg::address_out] = *address;
    record(lock, *address, call[arg::bytes], Memory::device, &stream->context(), false);
    return CUDA_SUCCESS;
  }
  await_held(lock, *stream, Wait::added_by_hkc);
  retarget(*stream, call);
  CUresult result = CUDA_SUCCESS;
  {
    const Stream::Submission submission = stream->begin_independent();
    result = forward(lock, call);
  }
  if (result == CUDA_SUCCESS && call.has(arg::pool) && lock.app().managed_pools.contains(call[arg::pool])) {
    note_managed_pool(lock.app());  // For good, since a pool keeps what is freed.
  }
  // A captured one allocates nothing yet.
  if (result == CUDA_SUCCESS && !stream->context().is_capturing()) {
    record(lock, *call[arg::address_out], call[arg::bytes], Memory::device, &stream->context(), false);
  }
  if (stream->has_long()) mark_to_end(lock, *stream);
  return result;
}

CUresult free_async(DeviceLock& lock, Call& call) {
  Stream* stream = stream_of(lock, call);
  if (stream == nullptr) return forward(lock, call);
  const direct::Pools* pools = memory_backend().pools();
  const bool is_pooled = pools != nullptr && pools->contains(call[arg::address]);
  if (is_pooled || memory_backend().owns(call[arg::address])) {
    const Pin pin(*stream);
    if (is_being_captured(lock, *stream))
      return CUDA_ERROR_INVALID_VALUE;  // A graph frees only its own memory.
    if (is_pooled) return free_in_own_pool(lock, call, *stream);
  }
  if (memory_backend().owns(call[arg::address])) return free_at_once(lock, call);
  const bool known = lock.allocations().take(call[arg::address]).has_value();
  OpaqueWork work{.call = call};
  return submit_or_hold(lock, *stream, work, [&] { return known; });
}

CUresult share_memory(DeviceLock& lock, Call& call) {
  const Context* context = current_context(lock);
  const CUresult result = forward_to_backend(lock, call);
  if (result != CUDA_SUCCESS) return result;
  if (!call.is(Id::k_cuIpcGetMemHandle)) {
    record(lock, *call[arg::address_out], 1, Memory::imported, context);
  } else if (Allocation* allocation = lock.allocations().find(call[arg::address])) {
    allocation->exported = true;
  } else {
    note_ipc(lock.app(), call.entry().name);
  }
  return result;
}

CUresult advise_managed(DeviceLock& lock, Call& call) {
  const Allocation* allocation = lock.allocations().find(call[arg::address]);
  // Advice on where it should live is moot for memory that stays on the host.
  if (allocation != nullptr && allocation->memory == Memory::managed_on_host) return CUDA_SUCCESS;
  return !call.has(arg::stream) ? forward(lock, call) : enqueue(lock, call, false);
}

}  // namespace hkc::cuda::api
