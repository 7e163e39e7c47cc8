// Allocating, freeing and sharing memory.
#include "src/base/settings/settings.h"
#include "src/cuda/backends/backends.h"
#include "src/cuda/blockers.h"
#include "src/cuda/calls/calls.h"
#include "src/cuda/completion.h"
#include "src/cuda/submit.h"

namespace hkc::cuda {
namespace {

using driver::Call;
using driver::Id;

void record(CUdeviceptr address, uint64_t bytes, Memory memory, const Context* context,
            bool dies_with_context = true) {
  ledger().allocations.add(
      address, {bytes, memory, context != nullptr && dies_with_context ? context->handle : nullptr,
                context != nullptr ? context->gpu : 0});
}

// With unified addressing, mapped memory has one address on both sides, as managed memory does.
CUresult allocate_managed_on_host(Section& section, const Call& call, const Context* context) {
  CUdeviceptr* address = call[arg::address_out];
  if (address == nullptr || call[arg::bytes] == 0) return CUDA_ERROR_INVALID_VALUE;
  void* host = nullptr;
  const CUresult result = section.in_driver([&] {
    return HKC_CU(cuMemHostAlloc)(&host, call[arg::bytes],
                                  CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
  });
  if (result != CUDA_SUCCESS) return result;
  *address = reinterpret_cast<CUdeviceptr>(host);
  record(*address, call[arg::bytes], Memory::managed_on_host, context);
  return result;
}

// Freeing waits for all that may use the memory, and a freeze would end the driver's wait too early.
void wait_for_users(Section& section, const Call& call) {
  if (all_is_settled()) return;
  const Allocation* allocation = ledger().allocations.find(call[arg::address]);
  const bool private_to_context = allocation != nullptr && allocation->memory == Memory::device &&
                                  allocation->context != nullptr && !ledger().peer_access;
  const Context* owner = allocation != nullptr ? known_context(allocation->context) : nullptr;
  if (owner == nullptr) owner = current_context(section);
  if (owner != nullptr && !call.is(Id::k_cuMemUnmap)) finish(section, owner);
  if (!private_to_context) settle(section, nullptr);
}

// One call may end several mappings.
CUresult unmap(Section& section, const Call& call) {
  const auto removed = ledger().allocations.take(call[arg::address], call[arg::bytes]);
  const CUresult result = calls::forward_to_backend(section, call);
  if (result != CUDA_SUCCESS) {
    for (const auto& [start, allocation] : removed) ledger().allocations.add(start, allocation);
  }
  return result;
}

// It waits as cuMemFree does, which is more than was asked for. A graph can free only its own memory.
CUresult free_at_once(Section& section, const Call& call, const Stream& stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CUstream handle = stream.handle;
  section.in_driver([&] { return HKC_CU(cuStreamIsCapturing)(handle, &status); });
  if (status != CU_STREAM_CAPTURE_STATUS_NONE) return CUDA_ERROR_INVALID_VALUE;
  section.pass();
  Call as_free = HKC_CALL(cuMemFree_v2)(call[arg::address]);
  return calls::free(section, as_free);
}

}  // namespace

CUresult calls::forward_to_backend(Section& section, const Call& call, const Context* context) {
  Caller caller;
  if (context != nullptr) caller = {context->handle, context->gpu, context->fault != CUDA_SUCCESS};
  caller.capturing = !ledger().captures.empty();
  return section.in_driver([&] { return memory_backend().forward(call, caller); });
}

CUresult calls::change_peer_access(Section& section, Call& call) {
  if (call.is(Id::k_cuCtxEnablePeerAccess)) {
    ledger().peer_access = true;
  } else if (const Context* context = current_context(section)) {
    finish(section, context);
    settle(section, nullptr);
  }
  return forward_to_backend(section, call, current_context(section));
}

CUresult calls::allocate(Section& section, Call& call) {
  const Context* context = current_context(section);
  if (call.is(Id::k_cuMemAllocManaged) && settings().managed == ManagedMemory::host) {
    return allocate_managed_on_host(section, call, context);
  }
  const CUresult result = forward_to_backend(section, call, context);
  if (result != CUDA_SUCCESS) return result;
  const CUdeviceptr address = call.has(arg::address) ? call[arg::address] : *call[arg::address_out];
  switch (call.id()) {
    case Id::k_cuMemAlloc_v2: record(address, call[arg::bytes], Memory::device, context); break;
    case Id::k_cuMemAllocPitch_v2:
      record(address, *call[arg::pitch_out] * call[arg::height], Memory::device, context);
      break;
    case Id::k_cuMemAllocManaged: record(address, call[arg::bytes], Memory::managed, context); break;
    case Id::k_cuMemMap: record(address, call[arg::bytes], Memory::device, context, false); break;
    default: record(address, call[arg::bytes], Memory::pinned, context); break;
  }
  return result;
}

CUresult calls::free(Section& section, Call& call) {
  const CUdeviceptr address = call[arg::address];
  if (address == 0) return forward(section, call);
  wait_for_users(section, call);
  if (call.is(Id::k_cuMemUnmap)) return unmap(section, call);
  // Taken out first: once it is freed, another thread may be given the address.
  const std::optional<Allocation> removed = ledger().allocations.take(address);
  if (removed && removed->memory == Memory::managed_on_host && call.is(Id::k_cuMemFree_v2)) {
    call = HKC_CALL(cuMemFreeHost)(reinterpret_cast<void*>(address));
  }
  const CUresult result = forward_to_backend(section, call);
  if (result != CUDA_SUCCESS && removed) ledger().allocations.add(address, *removed);
  return result;
}

CUresult calls::get_pool(Section& section, Call& call) {
  const CUresult result = forward(section, call);
  if (result != CUDA_SUCCESS) return result;
  const CUmemAllocationType type =
      call.has(arg::pool_properties) ? call[arg::pool_properties]->allocType : call[arg::allocation_type];
  CUmemoryPool pool = *call[arg::pool_out];
  ledger().managed_pools.erase(pool);  // The driver reuses handles.
  if (type == CU_MEM_ALLOCATION_TYPE_MANAGED) ledger().managed_pools.insert(pool);
  return result;
}

// It touches no data, so it may go behind a launch that is then frozen. It only must not overtake a held
// free.
CUresult calls::allocate_async(Section& section, Call& call) {
  Stream* stream = stream_of(section, call);
  if (stream == nullptr) return forward(section, call);
  const Pin pin(*stream);
  await_held(section, *stream, Wait::of_our_own);
  aim_at(*stream, call);
  CUresult result = CUDA_SUCCESS;
  {
    const Submission submission(*stream);
    result = forward(section, call);
  }
  if (result == CUDA_SUCCESS && call.has(arg::pool) && ledger().managed_pools.contains(call[arg::pool])) {
    note_managed_pool();  // For good, since a pool keeps what is freed.
  }
  // A captured one allocates nothing yet.
  if (result == CUDA_SUCCESS && !stream->context->capturing) {
    record(*call[arg::address_out], call[arg::bytes], Memory::device, stream->context, false);
  }
  if (stream->has_long()) mark_to_end(section, *stream);
  return result;
}

CUresult calls::free_async(Section& section, Call& call) {
  Stream* stream = stream_of(section, call);
  if (stream == nullptr) return forward(section, call);
  if (memory_backend().owns(call[arg::address])) return free_at_once(section, call, *stream);
  const bool known = ledger().allocations.take(call[arg::address]).has_value();
  Opaque work{.call = call};
  return submit_or_hold(section, *stream, work, [&](Opaque&) { return known; });
}

CUresult calls::share_memory(Section& section, Call& call) {
  const Context* context = current_context(section);
  const CUresult result = forward_to_backend(section, call);
  if (result != CUDA_SUCCESS) return result;
  if (!call.is(Id::k_cuIpcGetMemHandle)) {
    record(*call[arg::address_out], 1, Memory::imported, context);
  } else if (Allocation* allocation = ledger().allocations.find(call[arg::address])) {
    allocation->exported = true;
  } else {
    ledger().lasting_blockers.emplace("ipc", ipc_blocker(call.entry().name));
  }
  return result;
}

CUresult calls::advise_managed(Section& section, Call& call) {
  const Allocation* allocation = ledger().allocations.find(call[arg::address]);
  // Advice on where it should live is moot for memory that stays on the host.
  if (allocation != nullptr && allocation->memory == Memory::managed_on_host) return CUDA_SUCCESS;
  return !call.has(arg::stream) ? forward(section, call) : enqueue(section, call, false);
}

}  // namespace hkc::cuda
