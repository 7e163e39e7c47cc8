#include "src/cuda/backends/direct_backend.h"

#include <cstring>

#include "src/base/log.h"
#include "src/base/settings/settings.h"
#include "src/cuda/own_calls.h"

namespace hkc::cuda {
namespace {

using direct::Heap;
using driver::Call;
using driver::Id;

struct AllocationSize {
  uint64_t pitch = 0;
  uint64_t bytes = 0;  // 0 for a request that the driver will refuse.
};

AllocationSize size_asked_for(const Call& call) {
  constexpr uint64_t kMostBytes = uint64_t{1} << 48;  // More than any GPU has, and too little to overflow.
  if (call[arg::address_out] == nullptr) return {};
  if (call.has(arg::bytes)) return {0, call[arg::bytes] <= kMostBytes ? call[arg::bytes] : 0};
  const unsigned element = call[arg::element_bytes];
  const uint64_t height = call[arg::height];
  if (call[arg::pitch_out] == nullptr || (element != 4 && element != 8 && element != 16)) return {};
  if (height == 0 || call[arg::width] > kMostBytes / height) return {};
  const uint64_t pitch = direct::round_up(call[arg::width], Heap::kAlignment);
  return {pitch, pitch * height};
}

template <class T>
void store_result(void* result, T value) {
  if (result != nullptr) std::memcpy(result, &value, sizeof(T));  // NOLINT(bugprone-sizeof-expression)
}

// The driver would describe the whole block. Returns false for an attribute that it gets right.
bool store_attribute(void* result, CUpointer_attribute attribute, const Heap::Allocation& allocation) {
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT: store_result(result, allocation.context); return true;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: store_result(result, allocation.start); return true;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: store_result(result, allocation.bytes); return true;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID: store_result(result, allocation.buffer_id); return true;
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE: store_result(result, allocation.pool); return true;
    default: return false;
  }
}

CUresult get_attribute(const Call& call, const Heap::Allocation& allocation) {
  void* result = call[arg::value_out];
  const bool stored = result != nullptr && store_attribute(result, call[arg::attribute], allocation);
  return stored ? CUDA_SUCCESS : driver::forward(call);
}

CUresult get_attributes(const Call& call, const Heap::Allocation& allocation) {
  const CUresult result = driver::forward(call);
  for (unsigned i = 0; result == CUDA_SUCCESS && i < call[arg::count]; ++i) {
    store_attribute(call[arg::values_out][i], call[arg::attributes][i], allocation);
  }
  return result;
}

CUresult get_range(const Call& call, const Heap::Allocation& allocation) {
  store_result(call[arg::address_out], allocation.start);
  store_result(call[arg::bytes_out], allocation.bytes);
  return CUDA_SUCCESS;
}

}  // namespace

CUresult DirectBackend::forward(const Call& call, const Caller& caller) {
  const driver::Kind kind = call.entry().kind;
  if (kind == driver::Kind::change_peer_access) return change_peer_access(call, caller);
  if (kind == driver::Kind::get_pool || kind == driver::Kind::use_pool) return pools_.forward(call);
  if (const std::optional<CUresult> result = mapped_.serve(call)) return *result;
  if (kind == driver::Kind::allocate)
    return allocate(call, caller) ? CUDA_SUCCESS : rest_.forward(call, caller);
  const CUdeviceptr address = call.get_or(arg::address, 0);
  const bool is_pooled = pools_.contains(address);
  if (!is_pooled && !owns(address)) return rest_.forward(call, caller);
  if (kind == driver::Kind::describe_memory) {
    const std::optional<Heap::Allocation> found = is_pooled ? pools_.find(address) : heap()->find(address);
    return describe(call, found);
  }
  if (kind == driver::Kind::share_memory) return refuse(call);
  if (!call.is(Id::k_cuMemFree_v2)) return CUDA_ERROR_INVALID_VALUE;
  if (is_pooled) return pools_.free(address, {}) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  return free(address, caller);
}

// Returns false if the driver has to serve the call. Errors are always the driver's to give.
bool DirectBackend::allocate(const Call& call, const Caller& caller) {
  if (!call.is(Id::k_cuMemAlloc_v2) && !call.is(Id::k_cuMemAllocPitch_v2)) return false;
  if (settings().data_path != DataPath::direct) return false;
  const AllocationSize size = size_asked_for(call);
  // Whether a capture forbids allocation depends on modes that only the driver knows.
  if (size.bytes == 0 || caller.context == nullptr || caller.faulted || caller.capturing) return false;
  std::optional<CUdeviceptr> address = heap()->allocate(caller.context, size.bytes);
  if (!address) {
    const Status grown = attempt([&] { address = allocate_in_new_block(caller, size.bytes); });
    if (!grown) {
      log_debug("leaving an allocation of {} to the driver: {}", format_bytes(size.bytes),
                grown.error().what);
      return false;
    }
  }
  *call[arg::address_out] = *address;
  if (size.pitch != 0) *call[arg::pitch_out] = size.pitch;
  return true;
}

// A thread that changes peer access meanwhile does not find the block in the heap, so it is then made again.
CUdeviceptr DirectBackend::allocate_in_new_block(const Caller& caller, uint64_t bytes) {
  while (true) {
    const std::set<CUdevice> peers = rest_.peer_gpus_of(caller.context);
    const auto block =
        std::make_shared<direct::Block>(caller.context, caller.gpu, Heap::block_bytes_for(bytes));
    block->map(peers);
    const LockedHeap locked = heap();
    if (peers == rest_.peer_gpus_of(caller.context)) return locked->allocate_in(block, bytes);
  }
}

// cuMemFree waits for the device and reports its faults. cuMemUnmap does neither, so we do both.
CUresult DirectBackend::free(CUdeviceptr address, const Caller& caller) {
  const std::optional<Heap::Retirement> retired = heap()->retire(address);
  if (!retired) return CUDA_ERROR_INVALID_VALUE;
  // A wait would spoil the capture, and work may still use the memory. A later free reclaims it.
  if (caller.capturing) return CUDA_SUCCESS;
  const auto synchronize = [] { return HKC_CU(cuCtxSynchronize)(); };
  for (CUcontext peer : rest_.peers_of(retired->context)) call_in(peer, synchronize);
  if (const CUresult result = call_in(retired->context, synchronize)) return result;
  const direct::Blocks unused = heap()->reclaim(*retired);  // They end here, outside the mutex.
  return CUDA_SUCCESS;
}

CUresult DirectBackend::change_peer_access(const Call& call, const Caller& caller) {
  const CUresult result = rest_.forward(call, caller);
  if (result != CUDA_SUCCESS || caller.context == nullptr) return result;
  CUcontext owner = call[arg::context];
  const bool allowed = rest_.peer_gpus_of(owner).contains(caller.gpu);
  const direct::Blocks blocks = heap()->blocks_of(owner);
  const Status changed = attempt([&] {
    for (const auto& block : blocks) block->allow(caller.gpu, allowed);
  });
  if (changed || !call.is(Id::k_cuCtxEnablePeerAccess)) return result;
  log_warning("no peer access under HKC_DATA_PATH=direct: {}", changed.error().what);
  rest_.forward(HKC_CALL(cuCtxDisablePeerAccess)(owner), caller);
  return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
}

CUresult DirectBackend::describe(Call call, const std::optional<Heap::Allocation>& allocation) {
  if (!allocation) {
    call.set(arg::address, 0);  // A gap in a block belongs to nobody, like the null address.
    return driver::forward(call);
  }
  switch (call.id()) {
    case Id::k_cuPointerGetAttribute: return get_attribute(call, *allocation);
    case Id::k_cuPointerGetAttributes: return get_attributes(call, *allocation);
    case Id::k_cuMemGetAddressRange_v2: return get_range(call, *allocation);
    case Id::k_cuPointerSetAttribute: return refuse(call);  // Its one attribute prepares for RDMA.
    default: return CUDA_ERROR_INVALID_VALUE;               // These are for memory that the app has mapped.
  }
}

// Answers a call that the heap's memory can't serve, and says why once for each entry point.
CUresult DirectBackend::refuse(const Call& call) {
  std::unique_lock lock(mutex_);
  const bool first = refused_.insert(call.id()).second;
  lock.unlock();
  if (first) {
    log_warning(
        "{} fails under HKC_DATA_PATH=direct, whose memory can't be shared by IPC or RDMA; use "
        "HKC_DATA_PATH=driver if the program needs it",
        call.entry().name);
  }
  return CUDA_ERROR_NOT_SUPPORTED;
}

void DirectBackend::context_ended(CUcontext context) {
  rest_.context_ended(context);
  pools_.context_ended(context);
  const direct::Blocks orphans = heap()->forget(context);  // They end here, outside the mutex.
}

bool DirectBackend::owns(CUdeviceptr address) const { return heap()->contains(address); }

bool DirectBackend::saves(CUdeviceptr address) const {
  return owns(address) || pools_.contains(address) || mapped_.saves(address);
}

std::vector<ContextMemory> DirectBackend::own_memory(const AnyContexts& contexts) const {
  std::vector<ContextMemory> all = mapped_.own_memory(contexts);
  std::ranges::move(pools_.own_memory(contexts), back_inserter(all));
  const LockedHeap locked = heap();
  for (CUcontext context : locked->contexts()) {
    const direct::Blocks blocks = locked->blocks_of(context);
    all.push_back(
        {context, rest_.peer_gpus_of(context), {blocks.begin(), blocks.end()}, locked->ranges_of(context)});
  }
  return all;
}

}  // namespace hkc::cuda
