// The life of the heap's memory: allocation, peer access, freeing, and the end of its context.
#include "src/base/log.h"
#include "src/cuda/calls/calls.h"
#include "src/cuda/direct/calls.h"
#include "src/cuda/direct/heap.h"
#include "src/cuda/own_calls.h"

namespace hkc::cuda::direct {
namespace {

using driver::Call;
using driver::Id;

// More than any GPU has, and too little to overflow.
constexpr uint64_t kMostBytes = uint64_t{1} << 48;

struct Shape {
  uint64_t row = 0;
  uint64_t bytes = 0;  // 0 for a request that the driver will refuse.
};

Shape shape_of(const Call& call) {
  if (call[arg::address_out] == nullptr) return {};
  if (call.id() == Id::k_cuMemAlloc_v2) return {0, call[arg::bytes] <= kMostBytes ? call[arg::bytes] : 0};
  const auto element = call[arg::element_bytes];
  const uint64_t width = call[arg::width];
  const uint64_t height = call[arg::height];
  if (call[arg::pitch_out] == nullptr || (element != 4 && element != 8 && element != 16)) return {};
  if (height == 0 || width > kMostBytes / height) return {};
  const uint64_t row = round_up(width, Heap::kAlignment);
  return {row, row * height};
}

Result<std::shared_ptr<Block>> make_block(Section& section, CUcontext context, CUdevice gpu, uint64_t bytes) {
  std::shared_ptr<Block> block;
  std::set<CUdevice> peers;
  // Another thread may enable peer access meanwhile, and would not find this block.
  do {
    peers = heap().peer_gpus_of(context);
    const Status made = section.in_driver([&] {
      return attempt([&] {
        block.reset();
        auto fresh = std::make_shared<Block>(context, gpu, bytes);
        fresh->map(peers);
        block = std::move(fresh);
      });
    });
    if (!made) return made.error();
  } while (peers != heap().peer_gpus_of(context));
  return block;
}

// cuMemFree waits for the device and reports its faults; cuMemUnmap does neither.
CUresult await_users(Section& section, CUcontext owner) {
  const std::map<CUcontext, CUdevice> peers = heap().peers_of(owner);
  const auto synchronize = [] { return HKC_CU(cuCtxSynchronize)(); };
  return section.in_driver([&] {
    for (const auto& [peer, gpu] : peers) call_in(peer, synchronize);
    return call_in(owner, synchronize);
  });
}

Status allow_all(Section& section, CUcontext owner, CUdevice gpu) {
  const bool allowed = heap().peer_gpus_of(owner).contains(gpu);
  Blocks blocks = heap().blocks_of(owner);
  return section.in_driver([&] {
    const Blocks held = std::move(blocks);  // One that is freed meanwhile ends here, outside the lock.
    return attempt([&] {
      for (const auto& block : held) block->allow(gpu, allowed);
    });
  });
}

}  // namespace

bool owns(CUdeviceptr address) { return in_use() && heap().block_at(address) != nullptr; }

bool allocate(Section& section, const Call& call, const Context& context) {
  const auto [row, bytes] = shape_of(call);
  // Whether a capture forbids allocation depends on modes that only the driver knows.
  if (bytes == 0 || context.fault != CUDA_SUCCESS || !ledger().captures.empty()) return false;
  Allocation allocation{.bytes = bytes, .context = context.handle, .gpu = context.gpu};
  std::optional<CUdeviceptr> address = heap().take(allocation.context, bytes);
  if (!address) {
    auto block = make_block(section, allocation.context, allocation.gpu, Heap::block_bytes_for(bytes));
    if (!block) {
      log_debug("leaving an allocation of {} to the driver: {}", format_bytes(bytes), block.error().what);
      return false;
    }
    address = (*block)->base();
    heap().add(std::move(*block), bytes);
  }
  allocation.direct_id = heap().next_buffer_id();
  ledger().allocations.add(*address, allocation);
  *call[arg::address_out] = *address;
  if (row != 0) *call[arg::pitch_out] = row;
  return true;
}

CUresult free(Section& section, CUdeviceptr address) {
  if (!owns(address)) return CUDA_ERROR_INVALID_VALUE;
  const std::optional<Allocation> taken = ledger().allocations.take(address);
  if (!taken) return CUDA_ERROR_INVALID_VALUE;
  const Allocation& allocation = *taken;
  heap().retired_of(allocation.context).emplace(address, allocation.bytes);
  // A wait would spoil the capture, and work may still use the memory. A later free gives it back.
  if (!ledger().captures.empty()) return CUDA_SUCCESS;
  auto retired = std::exchange(heap().retired_of(allocation.context), {});
  if (const CUresult result = await_users(section, allocation.context)) {
    heap().retired_of(allocation.context).merge(retired);
    return result;
  }
  Blocks unused;
  for (const auto& [start, bytes] : retired) {
    if (!owns(start)) continue;  // Its context has ended meanwhile.
    if (auto block = heap().give_back(start, bytes)) unused.push_back(std::move(block));
  }
  if (!unused.empty()) section.in_driver([&] { unused.clear(); });
  return CUDA_SUCCESS;
}

CUresult end_context(Section& section, Call& call, CUresult (*end)(Section&, Call&)) {
  std::vector<CUcontext> before;
  for (const auto& context : ledger().contexts) before.push_back(context->handle);
  const CUresult result = end(section, call);
  // All are picked before the lock is let go, since a new context may get the old handle.
  Blocks orphans;
  for (CUcontext context : before) {
    if (known_context(context) != nullptr) continue;
    for (auto& block : heap().forget(context)) orphans.push_back(std::move(block));
  }
  if (!orphans.empty()) section.in_driver([&] { orphans.clear(); });
  return result;
}

// Noted on the driver's path too, since a restart may switch to this one.
CUresult change_peer_access(Section& section, Call& call) {
  const bool enables = call.id() == Id::k_cuCtxEnablePeerAccess;
  if (enables) ledger().peer_access = true;
  const Context* context = current_context(section);
  if (context == nullptr) return calls::forward(section, call);
  CUcontext peer = context->handle;
  const CUdevice gpu = context->gpu;
  CUcontext owner = call[arg::context];
  const CUresult result = enables ? calls::forward(section, call) : calls::finish_first(section, call);
  if (result != CUDA_SUCCESS) return result;
  if (enables) {
    heap().peers_of(owner).emplace(peer, gpu);
  } else {
    heap().peers_of(owner).erase(peer);
  }
  const Status changed = allow_all(section, owner, gpu);
  if (changed || !enables) return result;
  log_warning("no peer access under HKC_DATA_PATH=direct: {}", changed.error().what);
  heap().peers_of(owner).erase(peer);
  section.in_driver([&] { return HKC_CU(cuCtxDisablePeerAccess)(owner); });
  return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
}

}  // namespace hkc::cuda::direct
